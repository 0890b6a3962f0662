// Triangular systems, and the factorizations of Hermitian matrices into triangles.

#include "ops/linalg/matrices.h"

namespace plait {

using namespace linalg;

namespace {

Tensor solve_triangles(const Tensor& a, const Tensor& b, bool upper, bool unit) {
  const auto part_read = [=](const Tensor& m) {
    return upper ? triu(m, unit ? 1 : 0) : tril(m, unit ? -1 : 0);
  };
  const auto pull_back = [=](const Point& at) -> TensorList {
    const Tensor by_b = solve_triangles(mh(at.inputs[0]), at.seeds[0], !upper, unit);
    return {at.needs[0] ? part_read(times(-by_b, mh(at.outputs[0]))) : Tensor(), by_b};
  };
  const auto push_forward = [=](const Point& at) -> TensorList {
    const Tensor da = at.seeds[0].defined() ? part_read(at.seeds[0]) : Tensor();
    return {
        solve_triangles(at.inputs[0], minus(at.seeds[1], times(da, at.outputs[0])), upper, unit)};
  };
  return with_derivative(
      {"solve_triangular", {0}, true, pull_back, push_forward},
      run(SolveTriangularAttributes{.upper = upper, .unitriangular = unit}, {a, b}), {a, b})[0];
}

/// Like PyTorch's, both formulas are for changes that keep A Hermitian.
const Derivative kCholesky{
    .name = "cholesky",
    .pull_back = [](const Point& at) -> TensorList {
      const Tensor u = mh(at.outputs[0]);
      const Tensor half = upper_half(mh(times(u, at.seeds[0])));
      const Tensor once = solve_triangles(u, hermitian_part(half), true, false);
      return {solve_triangles(u, mh(once), true, false)};
    },
    .push_forward = [](const Point& at) -> TensorList {
      const Tensor& l = at.outputs[0];
      const Tensor once = solve_triangles(l, hermitian_part(at.seeds[0]), false, false);
      return {times(l, mh(upper_half(solve_triangles(l, mh(once), false, false))))};
    }};

const Derivative kCholeskyInverse{
    .name = "cholesky_inverse",
    .saved_inputs = {0},
    .pull_back = [](const Point& at) -> TensorList {
      const Tensor& inverse = at.outputs[0];
      const Tensor by_a = times(inverse, times(hermitian_part(at.seeds[0]), inverse));
      return {tril(times(by_a, tril(at.inputs[0]))) * -2};
    },
    .push_forward = [](const Point& at) -> TensorList {
      const Tensor& inverse = at.outputs[0];
      const Tensor da = hermitian_part(times(tril(at.seeds[0]), mh(tril(at.inputs[0]))));
      return {times(inverse, times(da, inverse)) * -2};
    }};

CholeskyAndInfo factor_cholesky(std::string_view op, const Tensor& input, bool upper, bool checks) {
  const Tensor matrices = checked_squares(op, input);
  // If A^T = L L^H, then A = U^H U for U = L^T.
  const Tensor a = upper ? mt(matrices) : matrices;
  const TensorList found = run(CholeskyAttributes(), {a});
  if (checks) {
    check_info(op, found[1],
               "The factorization could not be completed because the input is not "
               "positive-definite (the leading minor of order {} is not positive-definite).");
  }
  const Tensor l = with_derivative(kCholesky, {found[0]}, {a})[0];
  return {upper ? mt(l) : l, found[1]};
}

PackedLdlAndInfo factor_ldl(std::string_view op, const Tensor& input, bool hermitian, bool checks) {
  const Tensor a = checked_squares(op, input);
  const TensorList found = run(LdlFactorAttributes{.hermitian = hermitian}, {a});
  if (checks) check_info(op, found[2], "The diagonal element {} of D is zero, so A is singular.");
  return {without_derivative(op, found[0], {a}), found[1], found[2]};
}

}  // namespace

Tensor solve_triangular(const Tensor& a, const Tensor& b, bool upper, bool left,
                        bool unitriangular) {
  constexpr std::string_view kOp = "linalg.solve_triangular";
  const Tensor given = checked_squares(kOp, a);
  const Tensor triangles = left ? given : mt(given);
  const Tensor x = solve_for_all(
      kOp, given, checked_sides(kOp, given, b, left), [&](const Dims& batch, const Tensor& sides) {
        return solve_triangles(over_batch(triangles, batch), sides, upper == left, unitriangular);
      });
  return left ? x : mt(x);
}

Tensor cholesky(const Tensor& input, bool upper) {
  return factor_cholesky("linalg.cholesky", input, upper, true).l;
}

CholeskyAndInfo cholesky_ex(const Tensor& input, bool upper, bool check_errors) {
  return factor_cholesky("linalg.cholesky_ex", input, upper, check_errors);
}

Tensor cholesky_solve(const Tensor& input, const Tensor& factor, bool upper) {
  constexpr std::string_view kOp = "cholesky_solve";
  const Tensor given = checked_squares(kOp, factor);
  const Tensor l = upper ? mh(given) : given;
  const Tensor u = upper ? given : mh(given);
  return solve_for_all(
      kOp, l, checked_sides(kOp, l, input), [&](const Dims& batch, const Tensor& sides) {
        const Tensor y = solve_triangles(over_batch(l, batch), sides, false, false);
        return solve_triangles(over_batch(u, batch), y, true, false);
      });
}

Tensor cholesky_inverse(const Tensor& input, bool upper) {
  constexpr std::string_view kOp = "cholesky_inverse";
  const Tensor given = checked_squares(kOp, input);
  const Tensor l = upper ? mh(given) : given;
  const TensorList found = run(CholeskyInverseAttributes(), {l});
  check_info(kOp, found[1],
             "The diagonal element {} is zero, the inversion could not be completed because the "
             "input matrix is singular.");
  return with_derivative(kCholeskyInverse, {found[0]}, {l})[0];
}

PackedLdl ldl_factor(const Tensor& input, bool hermitian) {
  const PackedLdlAndInfo found = factor_ldl("linalg.ldl_factor", input, hermitian, true);
  return {found.ld, found.pivots};
}

PackedLdlAndInfo ldl_factor_ex(const Tensor& input, bool hermitian, bool check_errors) {
  return factor_ldl("linalg.ldl_factor_ex", input, hermitian, check_errors);
}

Tensor ldl_solve(const Tensor& packed, const Tensor& pivots, const Tensor& b, bool hermitian) {
  constexpr std::string_view kOp = "linalg.ldl_solve";
  const Tensor given = checked_squares(kOp, packed);
  const Tensor places = pivots.dtype() == DType::Int64
                            ? clamp(pivots, INT32_MIN, INT32_MAX).to(DType::Int32)
                            : pivots;
  check_pivots(kOp, given, places);
  return solve_for_all(kOp, given, checked_sides(kOp, given, b),
                       [&](const Dims& batch, const Tensor& sides) {
                         const Tensor ld = over_batch(given, batch);
                         const TensorList found = run(LdlSolveAttributes{.hermitian = hermitian},
                                                      {ld, sides, over_batch(places, batch, 1)});
                         return without_derivative(kOp, found[0], {ld, sides});
                       });
}

}  // namespace plait
