#pragma once

// The named tuples of plait/ops/linalg.h, and PyTorch's older and NumPy's spellings of its ops.

#include <algorithm>

#include "binder.h"
#include "plait/ops/complex.h"
#include "plait/ops/creation.h"
#include "plait/ops/linalg.h"

namespace plait::python {

struct SolutionAndCoefficient {
  Tensor solution, coefficient;
};

/// A new named tuple of this type in `plait.return_types`.
inline nb::handle wrap_named(const char* type, std::initializer_list<Tensor> fields) noexcept {
  try {
    return nb::module_::import_("plait.return_types")
        .attr(type)(*to_tuple(Tensors(fields)))
        .release();
  } catch (nb::python_error& error) {
    error.restore();
  } catch (const std::exception&) {
    PyErr_NoMemory();
  }
  return {};
}

inline SolutionAndCoefficient solve_triangular_as_of_old(const Tensor& b, const Tensor& a,
                                                         bool upper, bool transposes, bool unit) {
  const Tensor triangles = transposes && a.dim() >= 2 ? a.transpose(-2, -1) : a;
  const Tensor x = solve_triangular(triangles, b, upper != transposes, true, unit);
  Dims shape = x.shape();
  shape.back() = a.size(-1);
  return {x, a.expand(shape).clone()};
}

inline TensorTuple lu_factor_as_of_old(const Tensor& a, bool pivot, bool get_infos) {
  const auto [packed, pivots, info] = lu_factor_ex(a, pivot, !get_infos);
  return to_tuple(get_infos ? Tensors{packed, pivots, info} : Tensors{packed, pivots});
}

inline Tensor lu_solve_as_of_old(const Tensor& b, const Tensor& packed, const Tensor& pivots) {
  return lu_solve(packed, pivots, b);
}

inline QrFactors qr_as_of_old(const Tensor& a, bool some) {
  return qr(a, some ? QrMode::Reduced : QrMode::Complete);
}

inline SvdWithV svd_as_of_old(const Tensor& a, bool some, bool compute_uv) {
  if (compute_uv) {
    const auto [u, s, vh] = svd(a, !some);
    return {u, s, conj(vh.transpose(-2, -1))};
  }
  const Tensor s = svdvals(a);
  const auto square = [&](int64_t dim) {
    Dims shape = a.shape();
    std::fill(shape.end() - 2, shape.end(), a.size(dim));
    return zeros(shape, a.options());
  };
  return {square(-2), s, square(-1)};
}

using SvdDriver = std::optional<std::string_view>;

inline void check_no_driver(std::string_view op, SvdDriver driver) {
  PLAIT_CHECK(!driver,
              "linalg.{}: expected driver=None, since the others are cuSOLVER's, but got '{}'", op,
              *driver);
}

inline SvdFactors svd_by_driver(std::string_view op, const Tensor& a, bool full_matrices,
                                SvdDriver driver) {
  check_no_driver(op, driver);
  return svd(a, full_matrices);
}

inline Tensor svdvals_by_driver(std::string_view op, const Tensor& a, SvdDriver driver) {
  check_no_driver(op, driver);
  return svdvals(a);
}

inline Tensor pinv_as_in_numpy(const Tensor& a, const Operand& rcond, bool hermitian) {
  return pinv(a, 0.0, rcond, hermitian);
}

inline Tensor pinv_as_of_old(const Tensor& a, Real rcond) { return pinv(a, 0.0, rcond.value); }

inline Tensor rank_as_in_numpy(const Tensor& a, const Operand& tol, bool hermitian) {
  return matrix_rank(a, tol, 0.0, hermitian);
}

}  // namespace plait::python

namespace nanobind::detail {

#define PLAIT_NAMED_TUPLE(Type, name, ...)                                  \
  template <>                                                               \
  struct type_caster<plait::Type> {                                         \
    NB_TYPE_CASTER(plait::Type, const_name("plait.return_types." #name))    \
                                                                            \
    static handle from_cpp(const plait::Type& result, rv_policy /*policy*/, \
                           cleanup_list* /*cleanup*/) noexcept {            \
      const auto& [__VA_ARGS__] = result;                                   \
      return plait::python::wrap_named(#name, {__VA_ARGS__});               \
    }                                                                       \
  };
PLAIT_NAMED_TUPLE(CholeskyAndInfo, linalg_cholesky_ex, l, info)
PLAIT_NAMED_TUPLE(SolutionAndInfo, linalg_solve_ex, x, info)
PLAIT_NAMED_TUPLE(InverseAndInfo, linalg_inv_ex, inverse, info)
PLAIT_NAMED_TUPLE(SignAndLog, linalg_slogdet, sign, logarithm)
PLAIT_NAMED_TUPLE(PackedLu, linalg_lu_factor, lu, pivots)
PLAIT_NAMED_TUPLE(PackedLuAndInfo, linalg_lu_factor_ex, lu, pivots, info)
PLAIT_NAMED_TUPLE(LuFactors, linalg_lu, p, l, u)
PLAIT_NAMED_TUPLE(PackedLdl, linalg_ldl_factor, ld, pivots)
PLAIT_NAMED_TUPLE(PackedLdlAndInfo, linalg_ldl_factor_ex, ld, pivots, info)
PLAIT_NAMED_TUPLE(QrFactors, linalg_qr, q, r)
PLAIT_NAMED_TUPLE(Reflections, geqrf, a, tau)
PLAIT_NAMED_TUPLE(LeastSquares, linalg_lstsq, x, residuals, rank, singular_values)
PLAIT_NAMED_TUPLE(Eigensystem, linalg_eig, values, vectors)
PLAIT_NAMED_TUPLE(SvdFactors, linalg_svd, u, s, vh)
PLAIT_NAMED_TUPLE(PolarFactors, linalg_polar, u, h)
PLAIT_NAMED_TUPLE(python::SolutionAndCoefficient, triangular_solve, x, coefficient)
PLAIT_NAMED_TUPLE(SvdWithV, svd, u, s, v)
#undef PLAIT_NAMED_TUPLE

}  // namespace nanobind::detail
