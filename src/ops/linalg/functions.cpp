// Functions of matrices, and matrices of functions.

#include "ops/dtypes.h"
#include "ops/linalg/matrices.h"
#include "plait/ops/join.h"
#include "plait/ops/scan.h"

namespace plait {

using namespace linalg;

namespace {

/// The change of exp(A) in a direction E is the upper right block of exp([[A, E], [0, A]]).
Tensor change_of_exp(const Tensor& a, const Tensor& direction) {
  const int64_t n = a.size(-1);
  if (n == 0) return direction;
  // A large E would cost squarings, and with them accuracy.
  const Tensor size = amax(sum(abs(constant(direction)), -2, true), -1, true);
  const Tensor scale = where(size > 0, size, 1);
  const Tensor blocks = cat({cat({a, direction / scale}, -1), cat({zeros_like(a), a}, -1)}, -2);
  return narrow(narrow(matrix_exp(blocks), -2, 0, n), -1, n, n) * scale;
}

const Derivative kExp{.name = "matrix_exp",
                      .saved_inputs = {0},
                      .saves_outputs = false,
                      .pull_back = [](const Point& at) -> TensorList {
                        return {change_of_exp(mh(at.inputs[0]), at.seeds[0])};
                      },
                      .push_forward = [](const Point& at) -> TensorList {
                        return {change_of_exp(at.inputs[0], at.seeds[0])};
                      }};

/// The X with H X + X H = C, for a positive definite H. Unlike those of `eigh`, its derivatives are
/// finite where eigenvalues repeat.
Tensor solve_lyapunov(const Tensor& h, const Tensor& c) {
  static const Derivative kLyapunov{
      .name = "solve_lyapunov",
      .saved_inputs = {0},
      .pull_back = [](const Point& at) -> TensorList {
        const Tensor by_c = solve_lyapunov(at.inputs[0], at.seeds[0]);
        const Tensor xh = mh(at.outputs[0]);
        return {-(times(by_c, xh) + times(xh, by_c)), by_c};
      },
      .push_forward = [](const Point& at) -> TensorList {
        const Tensor& x = at.outputs[0];
        const Tensor moved = plus(times(at.seeds[0], x), times(x, at.seeds[0]));
        return {solve_lyapunov(at.inputs[0], minus(at.seeds[1], moved))};
      }};
  const auto [values, v] = eigh(constant(h));
  const Tensor inner = times(mh(v), times(constant(c), v)) / (per_row(values) + per_column(values));
  return with_derivative(kLyapunov, {times(v, times(inner, mh(v)))}, {h, c})[0];
}

// These two maps are their own adjoints, so each serves both directions.

TensorList change_of_root(const Point& at) {
  return {solve_lyapunov(at.outputs[0], hermitian_part(at.seeds[0]))};
}

TensorList change_of_polar_factor(const Point& at) {
  const Tensor& u = at.outputs[0];
  const Tensor h = hermitian_part(times(mh(u), at.inputs[0]));
  const Tensor inner = times(mh(u), at.seeds[0]);
  const Tensor within = times(u, solve_lyapunov(h, inner - mh(inner)));
  if (u.size(-2) == u.size(-1)) return {within};
  return {within + solve_ex(h, at.seeds[0] - times(u, inner), false).result};
}

}  // namespace

Tensor matrix_exp(const Tensor& input) {
  if (is_half(input.dtype())) return matrix_exp(widened(input)).to(input.dtype());
  const Tensor a = checked_squares("linalg.matrix_exp", input);
  if (a.size(-1) == 1) return exp(a);
  return with_derivative(kExp, run(MatrixExpAttributes(), {a}), {a})[0];
}

Tensor matrix_sqrth(const Tensor& input) {
  constexpr std::string_view kOp = "linalg.matrix_sqrth";
  const Tensor a = checked_squares(kOp, input);
  const auto [values, v] = eigh(constant(a));
  if (a.size(-1) > 0) {
    // Rounding leaves the zeros of a semidefinite matrix a little below zero.
    const double slack = epsilon_of(a.dtype()) * static_cast<double>(a.size(-1));
    const Tensor is_indefinite = select(values, -1, 0) < amax(abs(values), -1) * -slack;
    check_info(kOp, is_indefinite.to(DType::Int32),
               "The input is not positive semi-definite, since it has a negative eigenvalue.");
  }
  const Tensor root = hermitian_part(times(v * per_column(sqrt(clamp_min(values, 0))), mh(v)));
  return with_derivative({"matrix_sqrth", {}, true, change_of_root, change_of_root}, {root},
                         {a})[0];
}

PolarFactors polar_decomposition(const Tensor& input) {
  const Tensor a = checked_matrices("linalg.polar", input);
  PLAIT_CHECK(a.size(-2) >= a.size(-1),
              "linalg.polar: expected at least as many rows as columns, but got shape {}",
              a.shape());
  const SvdFactors factors = svd(constant(a), false);
  const Tensor u =
      with_derivative({"polar", {0}, true, change_of_polar_factor, change_of_polar_factor},
                      {times(factors.u, factors.vh)}, {a})[0];
  return {u, hermitian_part(times(mh(u), a))};
}

Tensor vandermonde(const Tensor& input, std::optional<int64_t> columns) {
  const Tensor x = input.dim() == 0 ? unsqueeze(input, 0) : input;
  const int64_t n = columns.value_or(x.size(-1));
  PLAIT_CHECK(n > 1, "linalg.vander: expected N greater than 1, but got {}", n);
  if (!is_integer(x.dtype())) checked_values("linalg.vander", x);
  Dims shape = x.shape();
  shape.push_back(n - 1);
  const Tensor powers = cumprod(expand(per_row(x), shape), -1);
  return cat({ones_like(narrow(powers, -1, 0, 1)), powers}, -1);
}

Tensor matrix_diagonal(const Tensor& input, int64_t offset, int64_t dim1, int64_t dim2) {
  return diagonal(input, offset, dim1, dim2);
}

}  // namespace plait
