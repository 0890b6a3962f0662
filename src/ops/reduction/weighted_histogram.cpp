#include <cmath>

#include "core/layout.h"
#include "ops/dtypes.h"
#include "ops/value_checks.h"
#include "plait/ops/creation.h"
#include "plait/ops/histogram.h"
#include "plait/ops/indexing.h"
#include "plait/ops/pointwise.h"
#include "plait/ops/search.h"
#include "plait/ops/views.h"

namespace plait {
namespace {

/// Points of shape (N, D), and their N weights if they have any.
struct Points {
  std::string_view op;
  Tensor coordinates;
  Tensor weights;
};

/// `shape` is that of the points, without their coordinates.
Points points_of(std::string_view op, const Tensor& input, const Dims& shape, int64_t axes,
                 const Tensor& weight) {
  check_floating(op, input.dtype());
  Points points{op, input.detach().reshape({shape.product(), axes}), {}};
  if (!weight.defined()) return points;
  check_same_dtype(op, input, weight);
  PLAIT_CHECK(weight.shape() == shape, "{}: expected a weight of shape {}, but got {}", op, shape,
              weight.shape());
  points.weights = weight.detach().reshape(shape.product());
  return points;
}

Points rows_of(const Tensor& input, const Tensor& weight) {
  PLAIT_CHECK(input.dim() >= 2, "histogramdd: expected points of shape (..., D), but got {}",
              input.shape());
  const Dims shape(input.shape().begin(), input.shape().end() - 1);
  return points_of("histogramdd", input, shape, input.size(-1), weight);
}

/// A range without width is widened by a half on each side.
Tensor edges_over(std::string_view op, double low, double high, int64_t bins, const Tensor& like) {
  PLAIT_CHECK(std::isfinite(low) && std::isfinite(high) && low <= high,
              "{}: expected a finite range that does not fall, but got [{}, {}]", op, low, high);
  const double margin = low == high ? 0.5 : 0;
  return linspace(low - margin, high + margin, bins + 1, like.options());
}

/// The same over the range of `values`, which is never read, so that graphs can hold it.
Tensor edges_around(std::string_view op, const Tensor& values, int64_t bins) {
  if (values.numel() == 0) return edges_over(op, 0, 1, bins, values);
  const Tensor low = values.amin().to(DType::Float64);
  const Tensor high = values.amax().to(DType::Float64);
  require(isfinite(low) & isfinite(high),
          {fmt::format("{}: expected finite values or a range, but got [{{}}, {{}}]", op)},
          {low, high});
  const Tensor margin = (low == high).to(DType::Float64) / 2;
  return lerp(low - margin, high + margin, linspace(0, 1, bins + 1, low.options()))
      .to(values.dtype());
}

std::vector<Tensor> equal_edges(const Points& points, const Dims& bins,
                                const std::vector<double>& range) {
  const std::string_view op = points.op;
  const int64_t axes = points.coordinates.size(1);
  PLAIT_CHECK(bins.rank() == axes, "{}: expected bins for {} axes, but got {}", op, axes, bins);
  PLAIT_CHECK(range.empty() || std::ssize(range) == 2 * axes,
              "{}: expected a range of {} numbers, but got {}", op, 2 * axes, range.size());
  check_shape(op, bins);
  std::vector<Tensor> edges;
  for (size_t d = 0; d < bins.size(); ++d) {
    PLAIT_CHECK(bins[d] > 0, "{}: expected a positive number of bins, but got {}", op, bins[d]);
    const Tensor values = points.coordinates.select(1, static_cast<int64_t>(d));
    edges.push_back(range.empty()
                        ? edges_around(op, values, bins[d])
                        : edges_over(op, range[2 * d], range[2 * d + 1], bins[d], values));
  }
  return edges;
}

std::vector<Tensor> checked_edges(const Points& points, const std::vector<Tensor>& edges) {
  const std::string_view op = points.op;
  PLAIT_CHECK(std::ssize(edges) == points.coordinates.size(1),
              "{}: expected edges for {} axes, but got {}", op, points.coordinates.size(1),
              edges.size());
  std::vector<Tensor> copies;
  for (const Tensor& given : edges) {
    check_same_dtype(op, points.coordinates, given);
    PLAIT_CHECK(given.dim() == 1 && given.numel() >= 2,
                "{}: expected a vector of at least two edges, but got shape {}", op, given.shape());
    const Tensor copy = given.detach().clone();
    require(slice(copy, 0, 1) >= slice(copy, 0, {}, -1),
            {fmt::format("{}: expected rising edges, but got some that fall or are NaN", op)});
    copies.push_back(copy);
  }
  return copies;
}

Tensor count(const Points& points, const std::vector<Tensor>& edges, bool density) {
  Dims shape;
  for (const Tensor& axis : edges) shape.push_back(axis.numel() - 1);
  PLAIT_CHECK(!edges.empty(), "{}: expected at least one axis, but got none", points.op);
  check_shape(points.op, shape);

  Tensor cells;
  Tensor is_inside;
  for (size_t d = 0; d < edges.size(); ++d) {
    const Tensor x = points.coordinates.select(1, static_cast<int64_t>(d));
    // Among the inner edges alone, so that the last bin holds its right edge too.
    const Tensor bin = searchsorted(slice(edges[d], 0, 1, -1), x, {.right = true});
    const Tensor is_within = (x >= edges[d][0]) & (x <= edges[d][-1]);
    cells = d == 0 ? bin : cells * shape[d] + bin;
    is_inside = d == 0 ? is_within : is_inside & is_within;
  }
  // In float32, a count would stop growing at 2^24.
  const Tensor addends = points.weights.defined() ? where(is_inside, points.weights, 0) : is_inside;
  const TensorOptions wide{DType::Float64, cells.device()};
  Tensor totals = index_add(zeros(shape.product(), wide), 0, cells, addends.to(DType::Float64));
  totals = (density ? totals / totals.sum() : totals).view(shape);
  for (size_t d = 0; density && d < edges.size(); ++d) {
    const Tensor axis = edges[d].to(DType::Float64);
    Dims along = Dims::filled(edges.size() - d, 1);
    along[0] = shape[d];
    totals = totals / (slice(axis, 0, 1) - slice(axis, 0, {}, -1)).view(along);
  }
  return totals.to(points.coordinates.dtype());
}

}  // namespace

Histogram histogram(const Tensor& input, const Tensor& edges, const HistogramOptions& options) {
  const Points points = points_of("histogram", input, input.shape(), 1, options.weight);
  const std::vector<Tensor> grid = checked_edges(points, {edges});
  return {count(points, grid, options.density), grid[0]};
}

Histogram histogram(const Tensor& input, int64_t bins, const std::vector<double>& range,
                    const HistogramOptions& options) {
  const Points points = points_of("histogram", input, input.shape(), 1, options.weight);
  const std::vector<Tensor> grid = equal_edges(points, bins, range);
  return {count(points, grid, options.density), grid[0]};
}

HistogramND histogramdd(const Tensor& input, const std::vector<Tensor>& edges,
                        const HistogramOptions& options) {
  const Points points = rows_of(input, options.weight);
  const std::vector<Tensor> grid = checked_edges(points, edges);
  return {count(points, grid, options.density), grid};
}

HistogramND histogramdd(const Tensor& input, const Dims& bins, const std::vector<double>& range,
                        const HistogramOptions& options) {
  const Points points = rows_of(input, options.weight);
  const std::vector<Tensor> grid = equal_edges(points, bins, range);
  return {count(points, grid, options.density), grid};
}

}  // namespace plait
