// QR, Householder's reflections, and least squares.

#include <algorithm>

#include "ops/dtypes.h"
#include "ops/linalg/matrices.h"
#include "plait/ops/join.h"
#include "plait/ops/pad.h"

namespace plait {

using namespace linalg;

namespace {

/// Of the reduced factors of matrices that are not wide.
const Derivative kQr{
    .name = "qr",
    .pull_back = [](const Point& at) -> TensorList {
      const Tensor& q = at.outputs[0];
      const Tensor& r = at.outputs[1];
      const Tensor half = upper_half(minus(times(at.seeds[1], mh(r)), times(mh(q), at.seeds[0])));
      return {solve_triangular(mh(r), plus(times(q, half + mh(half)), at.seeds[0]), false, false)};
    },
    .push_forward = [](const Point& at) -> TensorList {
      const Tensor& q = at.outputs[0];
      const Tensor& r = at.outputs[1];
      const Tensor x = solve_triangular(r, at.seeds[0], true, false);
      const Tensor inner = times(mh(q), x);
      const Tensor half = upper_half(inner + mh(inner));
      return {x - times(q, half), times(half, r)};
    }};

/// Beyond the leading square of a wide matrix, R is Q^H A.
QrFactors differentiable_qr(const Tensor& a, const Tensor& q, const Tensor& r) {
  const int64_t k = q.size(-1);
  const TensorList found = with_derivative(kQr, {q, narrow(r, -1, 0, k)}, {narrow(a, -1, 0, k)});
  if (k == a.size(-1)) return {found[0], found[1]};
  const Tensor rest = times(mh(found[0]), slice(a, -1, k));
  return {found[0], with_derivative_of(r, cat({found[1], rest}, -1))};
}

/// Q C or Q^H C in differentiable ops. Q is I - V T V^H, where the triangle T solves
/// (I + diag(tau) triu(V^H V, 1)) T = diag(tau).
Tensor reflect(const Tensor& packed, const Tensor& tau, const Tensor& c, bool adjoint) {
  const Tensor v = unit_lower(narrow(packed, -1, 0, tau.size(-1)));
  const Tensor t =
      solve_triangular(per_row(tau) * times(mh(v), v), diag_embed(tau), true, true, true);
  return c - times(v, times(adjoint ? mh(t) : t, times(mh(v), c)));
}

Tensor checked_tau(std::string_view op, const Tensor& packed, const Tensor& given) {
  Tensor tau = checked_values(op, given);
  check_same_dtype(op, packed, tau);
  const int64_t most = std::min(packed.size(-2), packed.size(-1));
  PLAIT_CHECK(tau.dim() >= 1 && batch_of(tau, 1) == batch_of(packed) && tau.size(-1) <= most,
              "{}: expected up to {} factors for each matrix of shape {}, but got tau of shape {}",
              op, most, packed.shape(), tau.shape());
  return tau;
}

}  // namespace

QrFactors qr(const Tensor& input, QrMode mode) {
  const Tensor a = checked_matrices("linalg.qr", input);
  const int64_t m = a.size(-2);
  const int64_t n = a.size(-1);
  const int64_t k = mode == QrMode::Complete ? m : std::min(m, n);
  const TensorList packed = run(GeqrfAttributes(), {a});
  QrFactors factors{{}, mt(tril(mt(narrow(packed[0], -2, 0, k))))};
  const bool is_differentiated = may_be_differentiated(a);
  if (mode != QrMode::R || is_differentiated) {
    const Tensor vectors = k > n ? pad(packed[0], {0, k - n}) : narrow(packed[0], -1, 0, k);
    factors.q = run(HouseholderProductAttributes(), {vectors, packed[1]})[0];
  }
  if (k > n) {
    constexpr std::string_view kOp = "linalg.qr with mode='complete' and more rows than columns";
    return {without_derivative(kOp, factors.q, {a}), without_derivative(kOp, factors.r, {a})};
  }
  if (is_differentiated) factors = differentiable_qr(a, factors.q, factors.r);
  if (mode == QrMode::R) factors.q = empty(0, a.options());
  return factors;
}

Reflections geqrf(const Tensor& input) {
  const Tensor a = checked_matrices("geqrf", input);
  const TensorList found = run(GeqrfAttributes(), {a});
  return {without_derivative("geqrf", found[0], {a}), without_derivative("geqrf", found[1], {a})};
}

Tensor householder_product(const Tensor& input, const Tensor& tau) {
  constexpr std::string_view kOp = "linalg.householder_product";
  const Tensor packed = checked_matrices(kOp, input);
  PLAIT_CHECK(packed.size(-2) >= packed.size(-1),
              "{}: expected at least as many rows as columns, but got shape {}", kOp,
              input.shape());
  const Tensor factors = checked_tau(kOp, packed, tau);
  if (any_differentiated({packed, factors})) {
    return reflect(packed, factors, eye(packed.size(-2), packed.size(-1), packed.options()), false);
  }
  return run(HouseholderProductAttributes(), {packed, factors})[0];
}

Tensor ormqr(const Tensor& input, const Tensor& tau, const Tensor& other, bool left,
             bool transpose) {
  constexpr std::string_view kOp = "ormqr";
  const Tensor packed = checked_matrices(kOp, input);
  const Tensor factors = checked_tau(kOp, packed, tau);
  const Tensor given = checked_matrices(kOp, other);
  check_same_dtype(kOp, packed, given);
  // C Q is (Q^H C^H)^H.
  const Tensor c = left ? given : mh(given);
  const bool adjoint = transpose == left;
  PLAIT_CHECK(batch_of(c, 1) == batch_of(packed, 1),
              "{}: expected the same batch and {} {} to multiply, but got shapes {} and {}", kOp,
              packed.size(-2), left ? "rows" : "columns", input.shape(), other.shape());
  const Tensor product = any_differentiated({packed, factors, c})
                             ? reflect(packed, factors, c, adjoint)
                             : run(OrmqrAttributes{.adjoint = adjoint}, {packed, factors, c})[0];
  return left ? product : mh(product);
}

LeastSquares lstsq(const Tensor& input, const Tensor& b, std::optional<double> rcond,
                   LstsqDriver driver) {
  constexpr std::string_view kOp = "linalg.lstsq";
  const Tensor given = checked_matrices(kOp, input);
  const int64_t m = given.size(-2);
  const int64_t n = given.size(-1);
  const bool is_vector = holds_vectors(given, b);
  PLAIT_CHECK(b.dim() == given.dim() - (is_vector ? 1 : 0),
              "{}: expected a matrix or a vector for each matrix of shape {}, but got shape {}",
              kOp, input.shape(), b.shape());
  const Tensor own_sides = checked_sides(kOp, given, is_vector ? per_row(b) : b);
  const Dims batch = broadcast_shapes(kOp, batch_of(given), batch_of(own_sides));
  const Tensor a = over_batch(given, batch);
  const Tensor sides = over_batch(own_sides, batch);

  const double epsilon = epsilon_of(a.dtype());
  double cutoff = rcond.value_or(epsilon * static_cast<double>(std::max(m, n)));
  if (cutoff < 0) cutoff = epsilon;
  const TensorList found =
      run(LstsqAttributes{.driver = static_cast<LstsqAttributes::Driver>(driver), .rcond = cutoff},
          {a, sides});
  const bool finds_rank = driver != LstsqDriver::Gels;
  check_info(kOp, found[3],
             finds_rank ? "The algorithm failed to converge."
                        : "The least squares solution could not be computed because the input "
                          "matrix does not have full rank (error code: {}).");
  Tensor x = found[0];
  if (any_differentiated({a, sides})) {
    x = with_derivative_of(x, times(pinv(given, 0.0, finds_rank ? cutoff : 0.0), sides));
  }

  const TensorOptions reals{real_dtype(a.dtype()), a.device()};
  LeastSquares result{is_vector ? squeeze(x, -1) : x, empty(0, reals),
                      finds_rank ? found[1] : empty(0, found[1].options()), empty(0, reals)};
  if (driver == LstsqDriver::Gelsy) return result;
  if (finds_rank) {
    result.singular_values =
        may_be_differentiated(a) ? with_derivative_of(found[2], svdvals(a)) : found[2];
  }
  // Here alone, values decide a shape.
  if (m > n && (!finds_rank || a.device().is_meta() || all(found[1] == n).item<bool>())) {
    const Tensor misses = times(a, x) - sides;
    result.residuals = sum(real(conj(misses) * misses), -2);
  }
  return result;
}

}  // namespace plait
