#include <limits>

#include "ops/linalg/lu.h"
#include "ops/linalg/matrices.h"

namespace plait {

using namespace linalg;

namespace {

/// The diagonal of U, negated wherever rows were exchanged. Its product is the determinant.
Tensor signed_pivots(const Factored& a) {
  const Tensor diagonal = diagonal_of(a.lu);
  return where(a.pivots == arange(1, diagonal.size(-1) + 1, 1, a.pivots.options()), diagonal,
               -diagonal);
}

Factored factored_at(const Point& at) { return {at.inputs[0], at.inputs[1], at.inputs[2]}; }

/// conj(det A) A^-H, where a tiny pivot in place of a zero cancels between the two. The
/// derivatives of that would cancel badly.
Tensor slope_by_factors(Factored a) {
  const Tensor diagonal = diagonal_of(a.lu);
  const Tensor is_zero = diagonal == 0;
  const Tensor tiny = amin(where(is_zero, 1, abs(diagonal)), -1, true) * epsilon_of(a.lu.dtype());
  a.lu = a.lu + diag_embed(where(is_zero, tiny, 0));
  return per_matrix(conj(prod(signed_pivots(a), -1))) * a.inverse(true);
}

/// The same without any division. Its derivatives need distinct singular values.
Tensor slope_by_svd(const Tensor& a) {
  const auto [u, s, vh] = svd(a);
  const Tensor others = prod(where(on_diagonal(a), 1, per_column(s)), -1);
  return per_matrix(conj(det(times(u, vh)))) * times(u * per_column(others), vh);
}

/// The gradient of the determinant, which exists at singular matrices too.
Tensor slope(const Factored& a) {
  const Tensor& matrices = a.matrices;
  const int64_t n = matrices.size(-1);
  if (n <= 1) return ones_like(matrices);
  if (!may_be_differentiated(matrices)) return slope_by_factors(a);
  // Each method gets a harmless matrix in place of those that it does not suit.
  const Tensor sizes = abs(diagonal_of(a.lu));
  const Tensor bound = amax(sizes, -1) * (100 * epsilon_of(matrices.dtype()));
  const Tensor is_singular = per_matrix((amin(sizes, -1) <= bound) & isfinite(bound));
  const Tensor harmless = diag_embed(arange(1, n + 1, 1, sizes.options())) / n;
  const Tensor regular = where(is_singular, eye(n, {}, sizes.options()), matrices);
  return where(is_singular, slope_by_svd(where(is_singular, matrices, harmless)),
               per_matrix(conj(det(regular))) * Factored::of(regular).inverse(true));
}

const Derivative kDet{.name = "det",
                      .saved_inputs = {0, 1, 2},
                      .saves_outputs = false,
                      .pull_back = [](const Point& at) -> TensorList {
                        return {per_matrix(at.seeds[0]) * slope(factored_at(at))};
                      },
                      .push_forward = [](const Point& at) -> TensorList {
                        return {sum(conj(slope(factored_at(at))) * at.seeds[0], {-2, -1})};
                      }};

/// The logarithm of the determinant changes by trace(A^-1 dA). The imaginary part turns the sign.
const Derivative kSlogdet{
    .name = "slogdet",
    .saved_inputs = {0, 1, 2},
    .pull_back = [](const Point& at) -> TensorList {
      const Tensor& sign = at.outputs[0];
      Tensor grad = at.seeds[1].defined() ? at.seeds[1] : zeros_like(at.outputs[1]);
      if (sign.is_complex() && at.seeds[0].defined()) {
        grad = complex(grad, imag(at.seeds[0] * conj(sign)));
      }
      return {per_matrix(grad) * factored_at(at).inverse(true)};
    },
    .push_forward = [](const Point& at) -> TensorList {
      const Tensor change = sum(diagonal_of(factored_at(at).solve(at.seeds[0])), -1);
      if (!change.is_complex()) return {Tensor(), change};
      return {(change - real(change)) * at.outputs[0], real(change)};
    }};

SignAndLog sign_and_log(std::string_view op, const Tensor& input) {
  const Factored a = Factored::of(checked_squares(op, input));
  const Tensor factors = signed_pivots(a);
  const TensorList found = with_derivative(
      kSlogdet, {prod(sgn(factors), -1), sum(log(abs(factors)), -1)}, {a.matrices, a.lu, a.pivots});
  return {found[0], found[1]};
}

}  // namespace

Tensor det(const Tensor& input) {
  const Factored a = Factored::of(checked_squares("linalg.det", input));
  return with_derivative(kDet, {prod(signed_pivots(a), -1)}, {a.matrices, a.lu, a.pivots})[0];
}

SignAndLog slogdet(const Tensor& input) { return sign_and_log("linalg.slogdet", input); }

Tensor logdet(const Tensor& input) {
  const auto [sign, magnitude] = sign_and_log("logdet", input);
  if (sign.is_complex()) return complex(magnitude, angle(sign));
  return where(sign < 0, std::numeric_limits<double>::quiet_NaN(), magnitude);
}

}  // namespace plait
