#pragma once

// The kernels of linear algebra. Their matrices are (..., rows, columns) in float32 or float64, and
// all operands of a call have the same batch dimensions. With `is_complex`, matrices and
// Householder factors have one more dimension, for the real and the imaginary part.
//
// An `info` is an int32 for each matrix. It is 0 for success, kNotFinite, or LAPACK's number for
// what failed. `pivots` are LAPACK's too: int32 rows that count from 1.

#include <cstdint>
#include <string>
#include <string_view>

#include "core/fields.h"
#include "core/kernel_type.h"

namespace plait {

/// The `info` of a matrix that an iteration cannot start on. Its results are NaN.
inline constexpr int32_t kNotFinite = -1;

/// The lower triangle of A → L, info.
struct CholeskyAttributes {
  static constexpr std::string_view kName = "cholesky";
  bool is_complex = false;
  PLAIT_FIELDS(CholeskyAttributes, is_complex)
};

/// L → the inverse of L L^H, info.
struct CholeskyInverseAttributes {
  static constexpr std::string_view kName = "cholesky_inverse";
  bool is_complex = false;
  PLAIT_FIELDS(CholeskyInverseAttributes, is_complex)
};

/// A triangle of A, B → X with A X = B.
struct SolveTriangularAttributes {
  static constexpr std::string_view kName = "solve_triangular";
  bool is_complex = false;
  bool upper = false;
  bool unitriangular = false;
  PLAIT_FIELDS(SolveTriangularAttributes, is_complex, upper, unitriangular)
};

/// A → L and U in one matrix, pivots, info.
struct LuFactorAttributes {
  static constexpr std::string_view kName = "lu_factor";
  bool is_complex = false;
  PLAIT_FIELDS(LuFactorAttributes, is_complex)
};

/// B, pivots → B after the pivots' exchanges of rows, which is P^T B. `backwards` gives P B.
struct SwapRowsAttributes {
  static constexpr std::string_view kName = "swap_rows";
  bool is_complex = false;
  bool backwards = false;
  PLAIT_FIELDS(SwapRowsAttributes, is_complex, backwards)
};

/// The lower triangle of A → L and D in one matrix, pivots, info.
struct LdlFactorAttributes {
  static constexpr std::string_view kName = "ldl_factor";
  bool is_complex = false;
  bool hermitian = false;
  PLAIT_FIELDS(LdlFactorAttributes, is_complex, hermitian)
};

/// LD, B, pivots → X.
struct LdlSolveAttributes {
  static constexpr std::string_view kName = "ldl_solve";
  bool is_complex = false;
  bool hermitian = false;
  PLAIT_FIELDS(LdlSolveAttributes, is_complex, hermitian)
};

/// A → R with Householder's vectors beneath it, their factors tau.
struct GeqrfAttributes {
  static constexpr std::string_view kName = "geqrf";
  bool is_complex = false;
  PLAIT_FIELDS(GeqrfAttributes, is_complex)
};

/// Householder's vectors, tau → as many columns of Q as the first input has.
struct HouseholderProductAttributes {
  static constexpr std::string_view kName = "householder_product";
  bool is_complex = false;
  PLAIT_FIELDS(HouseholderProductAttributes, is_complex)
};

/// Householder's vectors, tau, C → Q C, or Q^H C.
struct OrmqrAttributes {
  static constexpr std::string_view kName = "ormqr";
  bool is_complex = false;
  bool adjoint = false;
  PLAIT_FIELDS(OrmqrAttributes, is_complex, adjoint)
};

/// A, B → X, the int64 rank, singular values, info. What a driver does not find is zero.
struct LstsqAttributes {
  static constexpr std::string_view kName = "lstsq";
  enum class Driver : uint8_t { Gels, Gelsy, Gelsd, Gelss };
  bool is_complex = false;
  Driver driver = Driver::Gelsy;
  double rcond = 0;
  PLAIT_FIELDS(LstsqAttributes, is_complex, driver, rcond)
};

/// The lower triangle of A → real eigenvalues, eigenvectors, info. Unwanted vectors are 0 by 0.
struct EighAttributes {
  static constexpr std::string_view kName = "eigh";
  bool is_complex = false;
  bool vectors = false;
  PLAIT_FIELDS(EighAttributes, is_complex, vectors)
};

/// A → eigenvalues, eigenvectors, info. The first two are complex even if A is not.
struct EigAttributes {
  static constexpr std::string_view kName = "eig";
  bool is_complex = false;
  bool vectors = false;
  PLAIT_FIELDS(EigAttributes, is_complex, vectors)
};

/// A → U, real singular values, V^H, info.
struct SvdAttributes {
  static constexpr std::string_view kName = "svd";
  bool is_complex = false;
  bool vectors = false;
  bool full_matrices = false;
  PLAIT_FIELDS(SvdAttributes, is_complex, vectors, full_matrices)
};

/// A → exp(A).
struct MatrixExpAttributes {
  static constexpr std::string_view kName = "matrix_exp";
  bool is_complex = false;
  PLAIT_FIELDS(MatrixExpAttributes, is_complex)
};

/// info → a bool of its shape that nothing reads. The kernel throws LinAlgError for the first
/// matrix that failed, with that one's info in place of any "{}" in `failure`.
struct CheckInfoAttributes {
  static constexpr std::string_view kName = "check_info";
  static constexpr KernelTraits kTraits{.is_host_work = true};
  std::string op;
  std::string failure;
  PLAIT_FIELDS(CheckInfoAttributes, op, failure)
};

}  // namespace plait
