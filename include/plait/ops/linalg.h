#pragma once

#include <cstdint>
#include <optional>

#include "plait/schema.h"
#include "plait/tensor.h"

// Factorizations and solvers. Matrices lie in the last two dimensions, and are float32, float64 or
// complex. A^H is the conjugate transpose; for real matrices, Hermitian means symmetric.
//
// A matrix that is unfit for a function is a LinAlgError. The functions that end in `_ex` give an
// int32 `info` for each matrix instead, which is 0 for success.

namespace plait {

struct CholeskyAndInfo {
  Tensor l, info;
};

/// The lower triangular L with A = L L^H, from the lower triangle of a Hermitian positive definite
/// A. With `upper`, it is L^H, from the upper triangle.
PLAIT_OP(function, method, out)
PLAIT_OP(linalg, out, "cholesky(input, *, upper=False)")
Tensor cholesky(const Tensor& input, bool upper = false);

/// `cholesky`, and the order of the first leading minor that is not positive definite.
PLAIT_OP(linalg, out, "cholesky_ex(input, *, upper=False, check_errors=False)")
CholeskyAndInfo cholesky_ex(const Tensor& input, bool upper = false, bool check_errors = false);

/// Solves A X = input, given the Cholesky factor of A.
PLAIT_OP(function, method, out, "cholesky_solve(input, input2, upper=False)")
Tensor cholesky_solve(const Tensor& input, const Tensor& factor, bool upper = false);

/// The inverse of A, given its Cholesky factor.
PLAIT_OP(function, method, out)
Tensor cholesky_inverse(const Tensor& input, bool upper = false);

/// Solves A X = B, or without `left` X A = B. It reads one triangle of A, and with `unitriangular`
/// takes the diagonal to be ones. A zero on the diagonal gives infinities or NaN.
PLAIT_OP(linalg, out, "solve_triangular(input, B, *, upper, left=True, unitriangular=False)")
PLAIT_OP(function, method, out, via(solve_triangular_as_of_old),
         "triangular_solve(input, A, upper=True, transpose=False, unitriangular=False)")
Tensor solve_triangular(const Tensor& a, const Tensor& b, bool upper, bool left = true,
                        bool unitriangular = false);

struct SolutionAndInfo {
  Tensor result, info;
};
struct InverseAndInfo {
  Tensor inverse, info;
};

/// Solves A X = B, or without `left` X A = B, for square A. B may be a vector, or one for each A.
PLAIT_OP(linalg, out, "solve(A, B, *, left=True)")
Tensor solve(const Tensor& a, const Tensor& b, bool left = true);

/// `solve`, and the place from 1 of the first pivot that is zero.
PLAIT_OP(linalg, out, "solve_ex(A, B, *, left=True, check_errors=False)")
SolutionAndInfo solve_ex(const Tensor& a, const Tensor& b, bool left = true,
                         bool check_errors = false);

/// The inverse of each matrix. `solve` is faster and more accurate than a product with it.
PLAIT_OP(linalg, out, "inv(A)")
PLAIT_OP(function, method, out, "inverse(input)")
Tensor inv(const Tensor& input);

/// `inv`, and the place from 1 of the first pivot that is zero.
PLAIT_OP(linalg, out, "inv_ex(A, *, check_errors=False)")
InverseAndInfo inv_ex(const Tensor& input, bool check_errors = false);

/// The inverse of `input` under `tensordot` over `ind` dimensions.
PLAIT_OP(linalg, out)
Tensor tensorinv(const Tensor& input, int64_t ind = 2);

/// The X with tensordot(input, X, X.dim()) = other, once `dims` of `input` have moved to its end.
PLAIT_OP(linalg, out, "tensorsolve(input, other, dims=None)")
Tensor tensorsolve(const Tensor& input, const Tensor& other, const Dims& dims = {});

struct SignAndLog {
  Tensor sign, logabsdet;
};

/// The determinant of each matrix.
PLAIT_OP(function, method)
PLAIT_OP(linalg, out, "det(A)")
Tensor det(const Tensor& input);

/// The determinant's sign, and the logarithm of its magnitude. Neither overflows.
PLAIT_OP(function, method, out)
PLAIT_OP(linalg, out, "slogdet(A)")
SignAndLog slogdet(const Tensor& input);

/// The logarithm of the determinant; NaN where a real one is negative.
PLAIT_OP(function, method)
Tensor logdet(const Tensor& input);

/// Two triangles in one matrix, and LAPACK's int32 pivots, which count rows from 1.
struct PackedLu {
  Tensor lu, pivots;
};
struct PackedLuAndInfo {
  Tensor lu, pivots, info;
};
struct LuFactors {
  Tensor p, l, u;
};

/// A = P L U, with L and U packed into one matrix for `lu_solve`. `pivot` must be true.
PLAIT_OP(linalg, out, "lu_factor(A, *, pivot=True)")
PLAIT_OP(function, method, out, via(lu_factor_as_of_old), "lu(A, pivot=True, get_infos=False)")
PackedLu lu_factor(const Tensor& input, bool pivot = true);

/// `lu_factor`, and the place from 1 of the first pivot that is zero.
PLAIT_OP(linalg, out, "lu_factor_ex(A, *, pivot=True, check_errors=False)")
PackedLuAndInfo lu_factor_ex(const Tensor& input, bool pivot = true, bool check_errors = false);

/// A = P L U, with a permutation P, a lower triangle L with ones on its diagonal, and an upper U.
PLAIT_OP(linalg, out, "lu(A, *, pivot=True)")
LuFactors lu(const Tensor& input, bool pivot = true);

/// P, L and U from the results of `lu_factor`. Those that are not asked for are empty.
PLAIT_OP(function, out, "lu_unpack(LU_data, LU_pivots, unpack_data=True, unpack_pivots=True)")
LuFactors lu_unpack(const Tensor& packed, const Tensor& pivots, bool unpack_data = true,
                    bool unpack_pivots = true);

/// Solves A X = B, or without `left` X A = B, given `lu_factor(A)`. `adjoint` puts A^H for A.
PLAIT_OP(linalg, out, "lu_solve(LU, pivots, B, *, left=True, adjoint=False)")
PLAIT_OP(function, method, out, via(lu_solve_as_of_old), "lu_solve(input, LU_data, LU_pivots)")
Tensor lu_solve(const Tensor& packed, const Tensor& pivots, const Tensor& b, bool left = true,
                bool adjoint = false);

struct PackedLdl {
  Tensor ld, pivots;
};
struct PackedLdlAndInfo {
  Tensor ld, pivots, info;
};

/// A = L D L^T, or L D L^H if `hermitian`, in LAPACK's packing. A may be indefinite, and only its
/// lower triangle is read. There is no gradient.
PLAIT_OP(linalg, out, "ldl_factor(input, *, hermitian=False)")
PackedLdl ldl_factor(const Tensor& input, bool hermitian = false);

/// `ldl_factor`, and the place from 1 of the first zero on the diagonal of D.
PLAIT_OP(linalg, out, "ldl_factor_ex(input, *, hermitian=False, check_errors=False)")
PackedLdlAndInfo ldl_factor_ex(const Tensor& input, bool hermitian = false,
                               bool check_errors = false);

/// Solves A X = B, given `ldl_factor(A)`. There is no gradient.
PLAIT_OP(linalg, out, "ldl_solve(LD, pivots, B, *, hermitian=False)")
Tensor ldl_solve(const Tensor& packed, const Tensor& pivots, const Tensor& b,
                 bool hermitian = false);

/// For m by n matrices, Q has min(m, n) columns, or all m, or is left empty.
enum class QrMode : uint8_t { Reduced, Complete, R };
PLAIT_CHOICES(QrMode, Error)

struct QrFactors {
  Tensor q, r;
};
struct Reflections {
  Tensor a, tau;
};

/// A = Q R, where Q has orthonormal columns and R is upper triangular.
PLAIT_OP(linalg, out, "qr(A, mode='reduced')")
PLAIT_OP(function, method, out, via(qr_as_of_old), "qr(input, some=True)")
QrFactors qr(const Tensor& input, QrMode mode = QrMode::Reduced);

/// QR as LAPACK packs it: R with Householder's vectors beneath it, and their factors. There is no
/// gradient.
PLAIT_OP(function, method, out)
Reflections geqrf(const Tensor& input);

/// The first columns of the product of the reflections I - tau v v^H, which is the Q of `geqrf`.
PLAIT_OP(linalg, out)
PLAIT_OP(function, method, out, "orgqr(input, input2)")
Tensor householder_product(const Tensor& input, const Tensor& tau);

/// Q C, or without `left` C Q, for the square Q of `geqrf`'s results. `transpose` puts Q^H for Q.
PLAIT_OP(function, method, out, "ormqr(input, input2, input3, left=True, transpose=False)")
Tensor ormqr(const Tensor& input, const Tensor& tau, const Tensor& other, bool left = true,
             bool transpose = false);

/// LAPACK's methods: QR for full rank, QR with pivots, and two kinds of SVD.
enum class LstsqDriver : uint8_t { Gels, Gelsy, Gelsd, Gelss };
PLAIT_CHOICES(LstsqDriver, Error)

/// What the driver does not find is empty.
struct LeastSquares {
  Tensor solution, residuals, rank, singular_values;
};

/// The X of least norm that minimizes |A X - B|. Singular values below `rcond` times the largest
/// count as zero. There are residuals for tall matrices of full rank, unless the driver is 'gelsy'.
PLAIT_OP(linalg, out, "lstsq(input, b, rcond=None, *, driver=None)")
LeastSquares lstsq(const Tensor& input, const Tensor& b, std::optional<double> rcond = {},
                   LstsqDriver driver = LstsqDriver::Gelsy);

/// The triangle of a Hermitian matrix that is read.
enum class Uplo : uint8_t { Lower, Upper };
PLAIT_CHOICES(Uplo, Error, Lower = "L", Upper = "U", Lower = "l", Upper = "u")

/// The vectors are columns of length 1. Their signs, or complex phases, are arbitrary.
struct Eigensystem {
  Tensor eigenvalues, eigenvectors;
};

/// The real eigenvalues of a Hermitian matrix in ascending order, and its eigenvectors.
PLAIT_OP(linalg, out, "eigh(input, UPLO='L')")
Eigensystem eigh(const Tensor& input, Uplo triangle = Uplo::Lower);

/// The eigenvalues of `eigh`. Their gradient is finite even where some are equal.
PLAIT_OP(linalg, out, "eigvalsh(input, UPLO='L')")
Tensor eigvalsh(const Tensor& input, Uplo triangle = Uplo::Lower);

/// The eigenvalues of a square matrix in no set order, and its eigenvectors. Both are complex.
PLAIT_OP(linalg, out)
Eigensystem eig(const Tensor& input);

/// The eigenvalues of `eig`.
PLAIT_OP(linalg, out)
Tensor eigvals(const Tensor& input);

struct SvdFactors {
  Tensor u, s, vh;
};
struct PolarFactors {
  Tensor u, h;
};

/// A = U diag(S) Vh, with S in descending order. U and Vh are square with `full_matrices`, but
/// their further columns and rows have no gradient. The older `svd` gives V in place of Vh.
PLAIT_OP(linalg, out, via(svd_by_driver), "svd(A, full_matrices=True, *, driver=None)")
PLAIT_OP(function, method, out, via(svd_as_of_old), "svd(input, some=True, compute_uv=True)")
SvdFactors svd(const Tensor& input, bool full_matrices = true);

struct SvdWithV {
  Tensor u, s, v;
};

/// Estimates the `q` largest singular values of A - M and their vectors, from a random projection
/// that `niter` iterations refine. A - M is about U diag(S) V^H.
PLAIT_OP(function, "svd_lowrank(A, q=6, niter=2, M=None)")
SvdWithV svd_lowrank(const Tensor& input, std::optional<int64_t> q = 6, int64_t niter = 2,
                     const Tensor& mean = {});

/// `svd_lowrank` of samples in rows, by default less their mean. The columns of V are the first `q`
/// principal directions; by default there are up to 6.
PLAIT_OP(function, "pca_lowrank(A, q=None, center=True, niter=2)")
SvdWithV pca_lowrank(const Tensor& input, std::optional<int64_t> q = {}, bool center = true,
                     int64_t niter = 2);

/// The singular values in descending order.
PLAIT_OP(linalg, out, via(svdvals_by_driver), "svdvals(A, *, driver=None)")
Tensor svdvals(const Tensor& input);

/// The pseudoinverse. Singular values up to `atol`, or `rtol` times the largest, count as zero.
/// Without either, `rtol` is the dtype's epsilon times the longer side.
PLAIT_OP(linalg, out, "pinv(input, *, atol=None, rtol=None, hermitian=False)")
PLAIT_OP(linalg, out, via(pinv_as_in_numpy), "pinv(input, rcond, hermitian=False)")
PLAIT_OP(function, method, via(pinv_as_of_old), "pinverse(input, rcond=1e-15)")
Tensor pinv(const Tensor& input, const std::optional<Operand>& atol = {},
            const std::optional<Operand>& rtol = {}, bool hermitian = false);

/// The number of singular values that `pinv` would not count as zero.
PLAIT_OP(linalg, out, "matrix_rank(input, *, atol=None, rtol=None, hermitian=False)")
PLAIT_OP(linalg, out, via(rank_as_in_numpy), "matrix_rank(input, tol, hermitian=False)")
Tensor matrix_rank(const Tensor& input, const std::optional<Operand>& atol = {},
                   const std::optional<Operand>& rtol = {}, bool hermitian = false);

/// The sum of the singular values of the matrices in two dimensions.
PLAIT_OP(function, out, "nuclear_norm(input, dim=(-2, -1), keepdim=False)")
Tensor nuclear_norm(const Tensor& input, const Dims& dims = {-2, -1}, bool keepdim = false,
                    std::optional<DType> dtype = {});

/// The norms of `matrix_norm` that have a name in place of a number.
enum class NamedNorm : uint8_t { Frobenius, Nuclear };
PLAIT_CHOICES(NamedNorm, Error, Frobenius = "fro", Nuclear = "nuc")

/// The condition number |A| |A^-1| in the `matrix_norm` of order `p`; infinite for a singular A.
PLAIT_OP(linalg, out, "cond(input, p=None)")
Tensor cond(const Tensor& input, double p = 2);

/// The same in a norm that has a name.
PLAIT_OP(linalg, out)
Tensor cond(const Tensor& input, NamedNorm p);

/// A = U H, where U has orthonormal columns and H is Hermitian and positive semidefinite.
PLAIT_OP(linalg, out, "polar(A)")
PolarFactors polar_decomposition(const Tensor& input);

/// The exponential of each square matrix.
PLAIT_OP(function, method, linalg)
Tensor matrix_exp(const Tensor& input);

/// The positive semidefinite square root of a Hermitian matrix, from its lower triangle.
PLAIT_OP(linalg)
Tensor matrix_sqrth(const Tensor& input);

/// The powers 0 to N - 1 of each element, along a new last dimension.
PLAIT_OP(linalg, "vander(x, *, N=None)")
Tensor vandermonde(const Tensor& input, std::optional<int64_t> columns = {});

/// `diagonal`, by default over the last two dimensions.
PLAIT_OP(linalg, "diagonal(A, *, offset=0, dim1=-2, dim2=-1)")
Tensor matrix_diagonal(const Tensor& input, int64_t offset = 0, int64_t dim1 = -2,
                       int64_t dim2 = -1);

}  // namespace plait
