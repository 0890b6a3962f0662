#include "plait/ops/calculus.h"

#include <numeric>

#include "core/check.h"
#include "core/layout.h"
#include "ops/dtypes.h"
#include "ops/pointwise/pointwise.h"
#include "ops/reduction/reduced_dims.h"
#include "plait/ops/creation.h"
#include "plait/ops/join.h"
#include "plait/ops/pointwise.h"
#include "plait/ops/scan.h"
#include "plait/ops/views.h"

namespace plait {
namespace {

/// Integers become the default dtype, in which neighbours add up without wrapping.
Tensor samples_of(std::string_view op, const Tensor& input) {
  PLAIT_CHECK(input.dtype() != DType::Bool, "{}: expected numbers, but got bool", op);
  return is_integer(input.dtype()) ? input.to(get_default_dtype()) : input;
}

Tensor steps(const Tensor& x, int64_t dim) { return slice(x, dim, 1) - slice(x, dim, {}, -1); }

/// The signed steps between `points`, as a factor or divisor of `samples`.
Tensor widths_of(const Tensor& points, int64_t dim, const Tensor& samples) {
  if (points.is_floating_point() || points.is_complex()) return steps(points, dim);
  if (points.dtype() != DType::UInt64) return steps(points.to(DType::Int64), dim);
  // No signed type holds these, and floats would round away the steps between large points.
  const Tensor before = slice(points, dim, {}, -1);
  const Tensor after = slice(points, dim, 1);
  const Tensor distance = (maximum(before, after) - minimum(before, after)).to(samples.dtype());
  return where(after < before, -distance, distance);
}

/// `dim` counted from the end, where broadcasting leaves it in place.
int64_t from_end(std::string_view op, const Tensor& y, int64_t dim) {
  PLAIT_CHECK_AS(IndexError, y.dim() > 0, "{}: expected at least one dimension, but got none", op);
  return wrap_dim(op, dim, y.dim()) - y.dim();
}

/// A vector that broadcasts along `dim`, which counts from the end.
Tensor along(const Tensor& vector, int64_t dim) {
  Dims shape = Dims::filled(static_cast<size_t>(-dim), 1);
  shape[0] = vector.numel();
  return vector.view(shape);
}

Tensor neighbour_sums(std::string_view op, const Tensor& y, int64_t dim) {
  const Tensor samples = samples_of(op, y);
  return slice(samples, dim, 1) + slice(samples, dim, {}, -1);
}

/// Twice the area of each trapezoid.
Tensor doubled_areas(std::string_view op, const Tensor& y, const Tensor& x, int64_t dim) {
  PLAIT_CHECK(x.dtype() != DType::Bool, "{}: expected x to be numbers, but got bool", op);
  Tensor points = x.dim() == 1 ? along(x, dim) : x;
  while (points.dim() < -dim) points = points.unsqueeze(0);
  PLAIT_CHECK(points.size(dim) == y.size(dim),
              "{}: expected one x for each of the {} samples, but got shape {}", op, y.size(dim),
              x.shape());
  const Tensor sums = neighbour_sums(op, y, dim);
  return sums * widths_of(points, dim, sums);
}

/// The derivative along `dim`, which counts from the end, for equal steps.
Tensor even_derivative(const Tensor& y, const Operand& step, int64_t dim, int64_t edge_order) {
  const auto at = [&](int64_t i) { return narrow(y, dim, i, 1); };
  const Tensor inside = (slice(y, dim, 2) - slice(y, dim, {}, -2)) / 2;
  const Tensor first = edge_order == 1 ? at(1) - at(0) : 2 * at(1) - 1.5 * at(0) - 0.5 * at(2);
  const Tensor last = edge_order == 1 ? at(-1) - at(-2) : 1.5 * at(-1) - 2 * at(-2) + 0.5 * at(-3);
  return true_divide(cat({first, inside, last}, dim), step);
}

/// The slopes of the parabolas through three neighbours each, in Newton's divided differences.
Tensor uneven_derivative(const Tensor& y, const Tensor& x, int64_t dim, int64_t edge_order) {
  const Tensor widths = widths_of(x, dim, y);
  const Tensor slopes = steps(y, dim) / widths;
  const Tensor before = slice(widths, dim, {}, -1);
  const Tensor bends = steps(slopes, dim) / (before + slice(widths, dim, 1));
  const auto edge = [&](int64_t i, int outwards) {
    const Tensor slope = narrow(slopes, dim, i, 1);
    if (edge_order == 1) return slope;
    return slope + outwards * narrow(bends, dim, i, 1) * narrow(widths, dim, i, 1);
  };
  return cat({edge(0, -1), slice(slopes, dim, {}, -1) + bends * before, edge(-1, 1)}, dim);
}

Tensor derivative(const Tensor& y, const Operand& spacing, int64_t dim, int64_t edge_order) {
  if (!spacing.is_tensor() || spacing.tensor().dim() == 0) {
    return even_derivative(y, spacing, dim, edge_order);
  }
  const Tensor& x = spacing.tensor();
  PLAIT_CHECK(x.dim() == 1 && x.numel() == y.size(dim),
              "gradient: expected a vector of {} coordinates, but got shape {}", y.size(dim),
              x.shape());
  return uneven_derivative(y, along(x, dim), dim, edge_order);
}

template <typename Spacing>
std::vector<Tensor> derivatives(const Tensor& input, const std::vector<Spacing>& spacing, Dims dims,
                                int64_t edge_order) {
  PLAIT_CHECK(edge_order == 1 || edge_order == 2,
              "gradient: expected an edge_order of 1 or 2, but got {}", edge_order);
  if (dims.empty()) {
    dims = Dims::filled(input.shape().size(), 0);
    std::iota(dims.begin(), dims.end(), 0);
  }
  [[maybe_unused]] const DimSet distinct("gradient", dims, input.dim());
  PLAIT_CHECK(spacing.size() == dims.size(),
              "gradient: expected a spacing for each of {} dimensions, but got {}", dims.size(),
              spacing.size());
  const Tensor y = samples_of("gradient", input);
  std::vector<Tensor> results;
  for (size_t i = 0; i < dims.size(); ++i) {
    const int64_t dim = from_end("gradient", y, dims[i]);
    PLAIT_CHECK(y.size(dim) > edge_order,
                "gradient: expected at least {} samples along dimension {}, but got shape {}",
                edge_order + 1, dims[i], y.shape());
    results.push_back(derivative(y, spacing[i], dim, edge_order));
  }
  return results;
}

}  // namespace

Tensor trapezoid(const Tensor& y, const Tensor& x, int64_t dim) {
  dim = from_end("trapezoid", y, dim);
  return doubled_areas("trapezoid", y, x, dim).sum(dim) / 2;
}

Tensor trapezoid(const Tensor& y, double dx, int64_t dim) {
  dim = from_end("trapezoid", y, dim);
  static const Pointwise kSum("trapezoid", Rule::Promote, 2, [](const Variables& v) {
    return Formula{v.in[0] + v.in[1], {v.g, v.g}};
  });
  if (y.is_complex()) return neighbour_sums("trapezoid", y, dim).sum(dim) * (dx / 2);
  const Tensor samples = samples_of("trapezoid", y);
  const Tensor doubled = kSum.sum({slice(samples, dim, 1), slice(samples, dim, {}, -1)},
                                  reduced_dims("trapezoid", y, dim));
  return doubled.squeeze(dim) * (dx / 2);
}

Tensor cumulative_trapezoid(const Tensor& y, const Tensor& x, int64_t dim) {
  dim = from_end("cumulative_trapezoid", y, dim);
  return cumsum(doubled_areas("cumulative_trapezoid", y, x, dim), dim) / 2;
}

Tensor cumulative_trapezoid(const Tensor& y, double dx, int64_t dim) {
  dim = from_end("cumulative_trapezoid", y, dim);
  return cumsum(neighbour_sums("cumulative_trapezoid", y, dim), dim) * (dx / 2);
}

std::vector<Tensor> gradient(const Tensor& input, double spacing, const Dims& dim,
                             int64_t edge_order) {
  const size_t count = dim.empty() ? input.shape().size() : dim.size();
  return derivatives(input, std::vector<double>(count, spacing), dim, edge_order);
}

std::vector<Tensor> gradient(const Tensor& input, const std::vector<Tensor>& spacing,
                             const Dims& dim, int64_t edge_order) {
  return derivatives(input, spacing, dim, edge_order);
}

std::vector<Tensor> gradient(const Tensor& input, const std::vector<double>& spacing,
                             const Dims& dim, int64_t edge_order) {
  return derivatives(input, spacing, dim, edge_order);
}

}  // namespace plait
