// The LU factorization, and the solvers and inverses that are made of it.

#include "ops/linalg/lu.h"

#include <algorithm>

#include "ops/linalg/matrices.h"
#include "ops/pointwise/pointwise.h"
#include "plait/ops/join.h"

namespace plait {

using namespace linalg;

namespace {

/// P^T B, or with `backwards` P B.
Tensor swap_rows(const Tensor& b, const Tensor& pivots, bool backwards) {
  const auto swap = [](bool way) {
    return [way](const Point& at) { return TensorList{swap_rows(at.seeds[0], at.inputs[1], way)}; };
  };
  return with_derivative({"swap_rows", {1}, false, swap(!backwards), swap(backwards)},
                         run(SwapRowsAttributes{.backwards = backwards}, {b, pivots}),
                         {b, pivots})[0];
}

Tensor solve_by_factors(const Tensor& lu, const Tensor& pivots, const Tensor& b, bool adjoint) {
  if (!adjoint) {
    const Tensor y = solve_triangular(lu, swap_rows(b, pivots, false), false, true, true);
    return solve_triangular(lu, y, true);
  }
  const Tensor turned = mh(lu);
  const Tensor y = solve_triangular(turned, b, false);
  return swap_rows(solve_triangular(turned, y, true, true, true), pivots, true);
}

/// Of square matrices, whose rows are in the pivots' order already.
const Derivative kSquareLu{
    .name = "lu_factor",
    .pull_back = [](const Point& at) -> TensorList {
      const Tensor& lu = at.outputs[0];
      const Tensor& grad = at.seeds[0];
      const Tensor inner = tril(times(mh(unit_lower(lu)), tril(grad, -1)), -1) +
                           triu(times(triu(grad), mh(triu(lu))));
      const Tensor once = solve_triangular(mh(lu), inner, true, true, true);
      return {solve_triangular(mh(lu), once, false, false)};
    },
    .push_forward = [](const Point& at) -> TensorList {
      const Tensor& lu = at.outputs[0];
      const Tensor once = solve_triangular(lu, at.seeds[0], false, true, true);
      const Tensor inner = solve_triangular(lu, once, true, false);
      return {times(unit_lower(lu), tril(inner, -1)) + times(triu(inner), triu(lu))};
    }};

/// Beyond the leading square, the factors solve a triangular system.
Tensor differentiable_lu(const Tensor& a, const Tensor& lu, const Tensor& pivots) {
  const Tensor ordered = swap_rows(a, pivots, false);
  if (a.size(-2) == a.size(-1)) return with_derivative(kSquareLu, {lu}, {ordered})[0];
  const bool is_wide = a.size(-2) < a.size(-1);
  const int64_t dim = is_wide ? -1 : -2;
  const int64_t k = pivots.size(-1);
  const Tensor square =
      with_derivative(kSquareLu, {narrow(lu, dim, 0, k)}, {narrow(ordered, dim, 0, k)})[0];
  const Tensor rest = solve_triangular(square, slice(ordered, dim, k), !is_wide, is_wide, is_wide);
  return with_derivative_of(lu, cat({square, rest}, dim));
}

PackedLuAndInfo factor(std::string_view op, const Tensor& input, bool pivot, bool checks) {
  PLAIT_CHECK(pivot, "{}: expected pivot=True, since LAPACK has no LU without pivoting", op);
  const Tensor a = checked_matrices(op, input);
  const TensorList found = run(LuFactorAttributes(), {a});
  if (checks) {
    check_info(op, found[2],
               "The diagonal element {} of U is zero, and using it on lu_solve would result in a "
               "division by zero. To get the factors anyway, call linalg.lu or "
               "linalg.lu_factor_ex.");
  }
  return {may_be_differentiated(a) ? differentiable_lu(a, found[0], found[1]) : found[0], found[1],
          found[2]};
}

SolutionAndInfo solve_system(std::string_view op, const Tensor& input, const Tensor& b, bool left,
                             bool checks) {
  const Tensor given = checked_squares(op, input);
  const bool is_vector = holds_vectors(given, b);
  PLAIT_CHECK(left || !is_vector,
              "{}: expected matrices as B with left=False, but got vectors of shape {}", op,
              b.shape());
  const Tensor all_sides = checked_sides(op, given, is_vector ? per_row(b) : b, left);
  const Tensor a = left ? given : mt(given);
  const TensorList found = run(LuFactorAttributes(), {a});
  if (checks) check_info(op, found[2], "The solver failed because the input matrix is singular.");
  const Tensor x = solve_for_all(op, a, all_sides, [&](const Dims& batch, const Tensor& sides) {
    return Factored{over_batch(a, batch), over_batch(found[0], batch),
                    over_batch(found[1], batch, 1)}
        .solve(sides);
  });
  if (is_vector) return {squeeze(x, -1), found[2]};
  return {left ? x : mt(x), found[2]};
}

InverseAndInfo invert(std::string_view op, const Tensor& input, bool checks) {
  const Tensor a = checked_squares(op, input);
  const TensorList found = run(LuFactorAttributes(), {a});
  if (checks) {
    check_info(op, found[2],
               "The diagonal element {} is zero, the inversion could not be completed because the "
               "input matrix is singular.");
  }
  static const Derivative kInverse{
      .name = "inv",
      .pull_back = [](const Point& at) -> TensorList {
        const Tensor turned = mh(at.outputs[0]);
        return {-times(turned, times(at.seeds[0], turned))};
      },
      .push_forward = [](const Point& at) -> TensorList {
        return {-times(at.outputs[0], times(at.seeds[0], at.outputs[0]))};
      }};
  const Tensor inverse = Factored{constant(a), found[0], found[1]}.inverse();
  return {with_derivative(kInverse, {inverse}, {a})[0], found[2]};
}

}  // namespace

Factored Factored::of(const Tensor& matrices) {
  const TensorList found = run(LuFactorAttributes(), {matrices});
  return {matrices, found[0], found[1]};
}

Tensor Factored::solve(const Tensor& b, bool adjoint) const {
  const auto system = [](const Point& at) {
    return Factored{at.inputs[0], at.inputs[2], at.inputs[3]};
  };
  const auto pull_back = [=](const Point& at) -> TensorList {
    const Tensor by_b = system(at).solve(at.seeds[0], !adjoint);
    if (!at.needs[0]) return {Tensor(), by_b};
    const Tensor& x = at.outputs[0];
    return {adjoint ? times(-x, mh(by_b)) : times(-by_b, mh(x)), by_b};
  };
  const auto push_forward = [=](const Point& at) -> TensorList {
    const Tensor da = adjoint && at.seeds[0].defined() ? mh(at.seeds[0]) : at.seeds[0];
    return {system(at).solve(minus(at.seeds[1], times(da, at.outputs[0])), adjoint)};
  };
  return with_derivative({"solve", {0, 2, 3}, true, pull_back, push_forward},
                         {solve_by_factors(lu, pivots, constant(b), adjoint)},
                         {matrices, b, lu, pivots})[0];
}

Tensor Factored::inverse(bool adjoint) const {
  return solve(expand(eye(lu.size(-1), {}, lu.options()), lu.shape()), adjoint);
}

Tensor solve(const Tensor& a, const Tensor& b, bool left) {
  return solve_system("linalg.solve", a, b, left, true).result;
}

SolutionAndInfo solve_ex(const Tensor& a, const Tensor& b, bool left, bool check_errors) {
  return solve_system("linalg.solve_ex", a, b, left, check_errors);
}

Tensor inv(const Tensor& input) { return invert("linalg.inv", input, true).inverse; }

InverseAndInfo inv_ex(const Tensor& input, bool check_errors) {
  return invert("linalg.inv_ex", input, check_errors);
}

Tensor tensorinv(const Tensor& input, int64_t ind) {
  constexpr std::string_view kOp = "linalg.tensorinv";
  PLAIT_CHECK(ind > 0 && ind <= input.dim(), "{}: expected ind in [1, {}], but got {}", kOp,
              input.dim(), ind);
  const Dims first = batch_of(input, input.dim() - ind);
  Dims shape(input.shape().begin() + ind, input.shape().end());
  const int64_t n = shape.product();
  PLAIT_CHECK(first.product() == n,
              "{}: expected equally many elements before and after dimension {}, but got shape {}",
              kOp, ind, input.shape());
  shape.append(first.begin(), first.end());
  return reshape(invert(kOp, reshape(input, {n, n}), true).inverse, shape);
}

Tensor tensorsolve(const Tensor& input, const Tensor& other, const Dims& dims) {
  constexpr std::string_view kOp = "linalg.tensorsolve";
  Dims ends;
  for (int64_t d = -dims.rank(); d < 0; ++d) ends.push_back(d);
  const Tensor a = movedim(input, dims, ends);
  const Dims shape(a.shape().begin() + std::min(other.dim(), a.dim()), a.shape().end());
  const int64_t n = other.numel();
  PLAIT_CHECK(shape.product() == n && a.numel() == n * n,
              "{}: expected the shape of the second tensor, and then as many elements again, but "
              "got shapes {} and {}",
              kOp, a.shape(), other.shape());
  return reshape(solve_system(kOp, reshape(a, {n, n}), reshape(other, n), true, true).result,
                 shape);
}

PackedLu lu_factor(const Tensor& input, bool pivot) {
  const PackedLuAndInfo found = factor("linalg.lu_factor", input, pivot, true);
  return {found.lu, found.pivots};
}

PackedLuAndInfo lu_factor_ex(const Tensor& input, bool pivot, bool check_errors) {
  return factor("linalg.lu_factor_ex", input, pivot, check_errors);
}

LuFactors lu(const Tensor& input, bool pivot) {
  const PackedLuAndInfo found = factor("linalg.lu", input, pivot, false);
  return lu_unpack(found.lu, found.pivots);
}

LuFactors lu_unpack(const Tensor& packed, const Tensor& pivots, bool unpack_data,
                    bool unpack_pivots) {
  const Tensor both = checked_matrices("lu_unpack", packed);
  const auto nothing = [&] { return empty(0, both.options()); };
  LuFactors factors{nothing(), nothing(), nothing()};
  if (unpack_data) {
    const int64_t k = std::min(both.size(-2), both.size(-1));
    factors.l = unit_lower(narrow(both, -1, 0, k));
    factors.u = triu(narrow(both, -2, 0, k));
  }
  if (unpack_pivots) {
    check_pivots("lu_unpack", both, pivots);
    // Each row of the identity is told by the place of its one.
    const Tensor places = arange(both.size(-2), {real_dtype(both.dtype()), both.device()});
    const Tensor moved = swap_rows(over_batch(places.unsqueeze(1), batch_of(both)), pivots, true);
    static const Pointwise kIsAt("lu_unpack", Rule::First, 2,
                                 [](const Variables& v) { return Formula{v.in[0] == v.in[1]}; });
    factors.p = kIsAt({moved, places}).to(both.dtype());
  }
  return factors;
}

Tensor lu_solve(const Tensor& packed, const Tensor& pivots, const Tensor& b, bool left,
                bool adjoint) {
  constexpr std::string_view kOp = "linalg.lu_solve";
  const Tensor both = checked_squares(kOp, packed);
  check_pivots(kOp, both, pivots);
  const Tensor given = checked_sides(kOp, both, b, left);
  // X A = B means A^H X^H = B^H.
  const Tensor x = solve_for_all(
      kOp, both, left ? given : conj(given), [&](const Dims& batch, const Tensor& sides) {
        return solve_by_factors(over_batch(both, batch), over_batch(pivots, batch, 1), sides,
                                adjoint == left);
      });
  return left ? x : mh(x);
}

}  // namespace plait
