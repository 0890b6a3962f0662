// What singular values say about a matrix: its rank, pseudoinverse, norms and condition.

#include "ops/linalg/singular_values.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "ops/linalg/matrices.h"
#include "plait/ops/distance.h"

namespace plait {

using namespace linalg;

namespace {

using Tolerance = std::optional<Operand>;

/// Which of the singular values `sizes` of `a` do not count as zero.
Tensor significant(std::string_view op, const Tensor& a, const Tensor& sizes, const Tolerance& atol,
                   const Tolerance& rtol) {
  const auto per_vector = [&](const Operand& given) {
    // Unlike `full`, a sum lets a number overflow to infinity.
    if (!given.is_tensor()) return zeros(1, sizes.options()) + given.scalar();
    PLAIT_CHECK(!given.tensor().is_complex(), "{}: expected real tolerances, but got {}", op,
                given.tensor().dtype());
    return per_row(constant(given.tensor()));
  };
  const Tensor absolute = per_vector(atol.value_or(0));
  const double usual =
      epsilon_of(a.dtype()) * static_cast<double>(std::max(a.size(-2), a.size(-1)));
  const Tensor relative = rtol ? per_vector(*rtol) : (absolute <= 0).to(sizes.dtype()) * usual;
  if (sizes.size(-1) == 0) return sizes > absolute;
  return sizes > maximum(absolute, relative * amax(sizes, -1, true));
}

/// Where the rank stays the same. The matrices are not wide, so that no product is larger than
/// they.
const Derivative kPinv{
    .name = "pinv",
    .saved_inputs = {0},
    .pull_back = [](const Point& at) -> TensorList {
      const Tensor& a = at.inputs[0];
      const Tensor& p = at.outputs[0];
      const Tensor ph = mh(p);
      const Tensor inner = times(at.seeds[0], ph);
      const Tensor outer = times(mh(at.seeds[0]), times(p, ph));
      return {times(ph, mh(inner) - times(mh(inner), times(p, a)) - inner) + outer -
              times(a, times(p, outer))};
    },
    .push_forward = [](const Point& at) -> TensorList {
      const Tensor& a = at.inputs[0];
      const Tensor& p = at.outputs[0];
      const Tensor inner = times(p, at.seeds[0]);
      const Tensor outer = times(times(p, mh(p)), mh(at.seeds[0]));
      return {times(mh(inner) - times(times(p, a), mh(inner)) - inner - times(outer, a), p) +
              outer};
    }};

Tensor product_of_norms(const Tensor& input, FunctionRef<Tensor(const Tensor&)> norm) {
  const Tensor a = checked_squares("linalg.cond", input);
  if (a.size(-1) == 0) return zeros(batch_of(a), {real_dtype(a.dtype()), a.device()});
  const auto [inverse, info] = inv_ex(a);
  const Tensor is_regular = all(isfinite(inverse), {-2, -1}) & (info == 0);
  return where(is_regular, norm(a) * norm(where(per_matrix(is_regular), inverse, 0)),
               std::numeric_limits<double>::infinity());
}

}  // namespace

Tensor pinv(const Tensor& input, const Tolerance& atol, const Tolerance& rtol, bool hermitian) {
  constexpr std::string_view kOp = "linalg.pinv";
  const Tensor a = hermitian ? checked_squares(kOp, input) : checked_matrices(kOp, input);
  if (a.size(-2) < a.size(-1)) return mt(pinv(mt(a), atol, rtol));
  SvdFactors factors;
  if (hermitian) {
    const auto [values, vectors] = eigh(constant(a));
    factors = {vectors, values, mh(vectors)};
  } else {
    factors = svd(constant(a), false);
  }
  const Tensor inverted =
      where(significant(kOp, a, abs(factors.s), atol, rtol), reciprocal(factors.s), 0);
  const Tensor p = times(mh(factors.vh) * per_column(inverted), mh(factors.u));
  if (!may_be_differentiated(a)) return p;
  return with_derivative(kPinv, {p}, {over_batch(a, batch_of(p))})[0];
}

Tensor matrix_rank(const Tensor& input, const Tolerance& atol, const Tolerance& rtol,
                   bool hermitian) {
  constexpr std::string_view kOp = "linalg.matrix_rank";
  const Tensor a = constant(hermitian ? checked_squares(kOp, input) : checked_matrices(kOp, input));
  return sum(significant(kOp, a, hermitian ? abs(eigvalsh(a)) : svdvals(a), atol, rtol), -1);
}

Tensor nuclear_norm(const Tensor& input, const Dims& dims, bool keepdim,
                    std::optional<DType> dtype) {
  return norm_of_singular_values("nuclear_norm", input, 1, dims, keepdim, dtype);
}

Tensor linalg::norm_of_singular_values(std::string_view op, const Tensor& input, double p,
                                       const Dims& dims, bool keepdim, std::optional<DType> dtype) {
  PLAIT_CHECK(input.dim() >= 2 && dims.size() == 2,
              "{}: expected two of at least two dimensions, but got dimensions {} of shape {}", op,
              dims, input.shape());
  const DimSet set(op, dims, input.dim());
  const DType wide = dtype.value_or(input.dtype());
  PLAIT_CHECK(is_differentiable(input.dtype()) && promote_types(input.dtype(), wide) == wide,
              "{}: expected floating-point values and a dtype that holds them, but got {} and {}",
              op, input.dtype(), wide);
  const Tensor s = svdvals(checked_matrices(op, movedim(input.to(wide), dims, {-2, -1})));
  Tensor norms;
  if (p == 1 || (p > 0 && s.size(-1) == 0)) {
    norms = sum(s, -1);
  } else {
    norms = p > 0 ? amax(s, -1) : amin(s, -1);
  }
  for (int64_t d = 0; keepdim && d < input.dim(); ++d) {
    if (set.contains(d)) norms = unsqueeze(norms, d);
  }
  return norms;
}

Tensor cond(const Tensor& input, double p) {
  PLAIT_CHECK(std::abs(p) == 1 || std::abs(p) == 2 || std::isinf(p),
              "linalg.cond: expected order 1, 2 or inf, or one of their negatives, but got {}", p);
  if (std::abs(p) != 2) {
    return product_of_norms(input, [&](const Tensor& a) { return matrix_norm(a, p); });
  }
  const Tensor s = svdvals(checked_matrices("linalg.cond", input));
  if (s.size(-1) == 0) return sum(s, -1);
  return select(s, -1, p > 0 ? 0 : -1) / select(s, -1, p > 0 ? -1 : 0);
}

Tensor cond(const Tensor& input, NamedNorm p) {
  return product_of_norms(input, [&](const Tensor& a) {
    return p == NamedNorm::Nuclear ? nuclear_norm(a) : matrix_norm(a);
  });
}

}  // namespace plait
