// Eigenvalues and singular values, with their vectors.

#include <algorithm>

#include "ops/linalg/lu.h"
#include "ops/linalg/matrices.h"
#include "ops/value_checks.h"
#include "plait/ops/join.h"

namespace plait {

using namespace linalg;

namespace {

constexpr std::string_view kNoConvergence =
    "The algorithm failed to converge because the input matrix is ill-conditioned or has too many "
    "repeated values (error code: {}).";

/// Element (i, j) over values[j] - values[i], and zero on the diagonal.
Tensor over_gaps(const Tensor& m, const Tensor& values) {
  const Tensor is_own = on_diagonal(m);
  return where(is_own, 0, m / where(is_own, 1, per_column(values) - per_row(values)));
}

/// A diagonal matrix in the dtype of `model`; undefined for undefined `values`.
Tensor diagonal_like(const Tensor& values, const Tensor& model) {
  return values.defined() ? diag_embed(values).to(model.dtype()) : Tensor();
}

/// `turning` is V^H times the gradient of complex vectors V. The imaginary part of its diagonal
/// says how the loss changes with their phases, which are arbitrary.
void check_free_of_phase(std::string_view op, const Tensor& turning) {
  if (!turning.is_complex()) return;
  const Tensor m = constant(turning);
  // Rounding grows with the gradient.
  const Tensor bound = sum(abs(m), {-2, -1}) * (100 * epsilon_of(m.dtype())) + 1e-2;
  require(~(abs(imag(diagonal_of(m))) > per_row(bound)),
          {fmt::format("{}: complex vectors are specified only up to a factor e^(i phi), but the "
                       "loss depends on that factor, so it has no gradient",
                       op)});
}

/// Like PyTorch's, both formulas are for changes that keep A Hermitian.
const Derivative kEigh{
    .name = "eigh",
    .pull_back = [](const Point& at) -> TensorList {
      const Tensor& v = at.outputs[1];
      if (!at.seeds[1].defined()) return {times(v * per_column(at.seeds[0]), mh(v))};
      const Tensor turning = times(mh(v), at.seeds[1]);
      check_free_of_phase("linalg.eigh", turning);
      const Tensor inner = plus(over_gaps((turning - mh(turning)) * 0.5, at.outputs[0]),
                                diagonal_like(at.seeds[0], v));
      return {times(v, times(inner, mh(v)))};
    },
    .push_forward = [](const Point& at) -> TensorList {
      const Tensor& v = at.outputs[1];
      const Tensor inner = times(mh(v), times(hermitian_part(at.seeds[0]), v));
      return {real(diagonal_of(inner)), times(v, over_gaps(inner, at.outputs[0]))};
    }};

/// The terms with V^H V keep the vectors at length 1.
const Derivative kEig{.name = "eig",
                      .pull_back = [](const Point& at) -> TensorList {
                        const Tensor& v = at.outputs[1];
                        Tensor inner = diagonal_like(at.seeds[0], v);
                        if (at.seeds[1].defined()) {
                          const Tensor turning = times(mh(v), at.seeds[1]);
                          check_free_of_phase("linalg.eig", turning);
                          const Tensor stretch =
                              times(mh(v), v) * per_column(real(diagonal_of(turning)));
                          inner = plus(inner, over_gaps(turning - stretch, conj(at.outputs[0])));
                        }
                        return {Factored::of(v).solve(times(inner, mh(v)), true)};
                      },
                      .push_forward = [](const Point& at) -> TensorList {
                        const Tensor& v = at.outputs[1];
                        const Tensor inner = Factored::of(v).solve(times(at.seeds[0], v));
                        const Tensor dv = times(v, over_gaps(inner, at.outputs[0]));
                        return {diagonal_of(inner), dv - v * real(sum(conj(v) * dv, -2, true))};
                      }};

/// What of `m` the orthonormal columns of `basis` do not span.
Tensor outside(const Tensor& basis, const Tensor& m) {
  return m - times(basis, times(mh(basis), m));
}

TensorList pull_back_svd(const Point& at) {
  const Tensor& u = at.outputs[0];
  const Tensor& s = at.outputs[1];
  const Tensor& vh = at.outputs[2];
  const Tensor& by_u = at.seeds[0];
  const Tensor by_v = at.seeds[2].defined() ? mh(at.seeds[2]) : Tensor();
  if (!by_u.defined() && !by_v.defined()) return {times(u * per_column(at.seeds[1]), vh)};

  const Tensor turning_u = times(mh(u), by_u);
  const Tensor turning_v = times(vh, by_v);
  check_free_of_phase("linalg.svd", plus(turning_u, turning_v));
  Tensor skew;
  if (by_u.defined()) skew = (turning_u - mh(turning_u)) * per_column(s);
  if (by_v.defined()) skew = plus(skew, per_row(s) * (turning_v - mh(turning_v)));
  Tensor inner = plus(over_gaps(skew, s * s), diagonal_like(at.seeds[1], u));
  if (u.is_complex() && by_u.defined() && by_v.defined()) {
    inner = inner + diag_embed(diagonal_of(turning_u - mh(turning_u)) / (2 * s));
  }
  Tensor left = times(u, inner);
  if (u.size(-2) > u.size(-1) && by_u.defined()) left = left + outside(u, by_u) / per_column(s);
  Tensor grad = times(left, vh);
  if (vh.size(-1) > vh.size(-2) && by_v.defined()) {
    grad = grad + times(u, mh(outside(mh(vh), by_v) / per_column(s)));
  }
  return {grad};
}

TensorList push_forward_svd(const Point& at) {
  const Tensor& u = at.outputs[0];
  const Tensor& s = at.outputs[1];
  const Tensor v = mh(at.outputs[2]);
  const Tensor& da = at.seeds[0];
  const Tensor inner = times(mh(u), times(da, v));
  const Tensor ds = real(diagonal_of(inner));
  const auto turn = [&](const Tensor& m) { return over_gaps(m + mh(m), s * s); };
  // U and V share the change of each complex phase.
  const Tensor phase = u.is_complex() ? diag_embed((diagonal_of(inner) - ds) / (2 * s)) : Tensor();
  Tensor du = times(u, plus(turn(inner * per_column(s)), phase));
  Tensor dv = times(v, minus(turn(per_row(s) * inner), phase));
  if (u.size(-2) > u.size(-1)) du = du + outside(u, times(da, v)) / per_column(s);
  if (v.size(-2) > v.size(-1)) dv = dv + outside(v, times(mh(da), u)) / per_column(s);
  return {du, ds, mh(dv)};
}

/// Of the reduced factors.
const Derivative kSvd{.name = "svd", .pull_back = pull_back_svd, .push_forward = push_forward_svd};

// In these three, a derivative needs the vectors even if the caller does not.

Eigensystem hermitian_system(std::string_view op, const Tensor& input, Uplo triangle,
                             bool vectors) {
  const Tensor given = checked_squares(op, input);
  const Tensor a = triangle == Uplo::Upper ? mh(given) : given;
  const TensorList found = run(EighAttributes{.vectors = vectors || may_be_differentiated(a)}, {a});
  check_info(op, found[2], kNoConvergence);
  const TensorList results = with_derivative(kEigh, {found[0], found[1]}, {a});
  return {results[0], results[1]};
}

Eigensystem general_system(std::string_view op, const Tensor& input, bool vectors) {
  const Tensor a = checked_squares(op, input);
  const TensorList found = run(EigAttributes{.vectors = vectors || may_be_differentiated(a)}, {a});
  check_info(op, found[2], kNoConvergence);
  if (!may_be_differentiated(a)) return {found[0], found[1]};
  const TensorList results = with_derivative(kEig, {found[0], found[1]}, {a.to(found[0].dtype())});
  return {results[0], results[1]};
}

SvdFactors singular_system(std::string_view op, const Tensor& input, bool vectors, bool full) {
  const Tensor a = checked_matrices(op, input);
  const TensorList found = run(
      SvdAttributes{.vectors = vectors || may_be_differentiated(a), .full_matrices = full}, {a});
  check_info(op, found[3], kNoConvergence);
  if (!may_be_differentiated(a)) return {found[0], found[1], found[2]};
  const int64_t k = found[1].size(-1);
  const TensorList reduced = with_derivative(
      kSvd, {narrow(found[0], -1, 0, k), found[1], narrow(found[2], -2, 0, k)}, {a});
  const auto completed = [&](size_t i, int64_t dim) {
    return found[i].size(dim) == k ? reduced[i] : cat({reduced[i], slice(found[i], dim, k)}, dim);
  };
  return {completed(0, -1), reduced[1], completed(2, -2)};
}

}  // namespace

Eigensystem eigh(const Tensor& input, Uplo triangle) {
  return hermitian_system("linalg.eigh", input, triangle, true);
}

Tensor eigvalsh(const Tensor& input, Uplo triangle) {
  return hermitian_system("linalg.eigvalsh", input, triangle, false).eigenvalues;
}

Eigensystem eig(const Tensor& input) { return general_system("linalg.eig", input, true); }

Tensor eigvals(const Tensor& input) {
  return general_system("linalg.eigvals", input, false).eigenvalues;
}

SvdFactors svd(const Tensor& input, bool full_matrices) {
  return singular_system("linalg.svd", input, true, full_matrices);
}

Tensor svdvals(const Tensor& input) {
  return singular_system("linalg.svdvals", input, false, false).s;
}

}  // namespace plait
