// The factorizations of symmetric and Hermitian matrices: Cholesky's, and L D L^H.

#include "backends/cpu/kernels/linalg/elimination.h"

namespace plait::cpu {
namespace {

/// Returns the order of the first leading minor that is not positive definite, or 0.
template <typename T>
int32_t factor_cholesky(T* a, int64_t n) {
  if (n > kTinySize) {
    static const Routine kSerial = routine<T>("potrf");
    static const Routine kRecursive = routine<T>("potrf2");
    int32_t info = 0;
    (is_worth_threads(n) ? kRecursive : kSerial)('L', n, a, n, &info);
    // OpenBLAS's own routine lets NaN pass.
    for (int32_t j = 0; j < (info == 0 ? n : info); ++j) {
      if (std::isnan(std::real(a[j * (n + 1)]))) return j + 1;
    }
    return info;
  }
  for (int32_t j = 0; j < n; ++j) {
    T* column = a + j * n;
    for (int64_t i = j; i < n; ++i) {
      T rest = column[i];
      for (const T* done = a; done != column; done += n) rest -= done[i] * conjugate(done[j]);
      column[i] = rest;
    }
    if (!(std::real(column[j]) > 0)) return j + 1;
    const Real<T> root = std::sqrt(std::real(column[j]));
    column[j] = root;
    for (int64_t i = j + 1; i < n; ++i) column[i] /= root;
  }
  return 0;
}

void cholesky(const CholeskyAttributes& attributes, ViewSpan inputs, ViewSpan outputs) {
  const auto a = Matrices::to_write(outputs[0], attributes.is_complex, inputs[0]);
  const StagedOutput info(outputs[1], DType::Int32);
  const int64_t n = a.rows;
  dispatch_elements(outputs[0].dtype, attributes.is_complex, [&]<typename T>() {
    for_matrices(a.count, work_of(n, n, n), [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) {
        info.data<int32_t>()[i] = factor_cholesky(a.at<T>(i), n);
        clear_above_diagonal(a.at<T>(i), n);
      }
    });
  });
  a.commit();
  info.commit();
}

/// Makes the matrix Hermitian from its lower triangle, by tiles that stay in cache.
template <typename T>
void mirror(T* a, int64_t n) {
  constexpr int64_t kTile = 8;
  for (int64_t first = 0; first < n; first += kTile) {
    for (int64_t i = first + 1; i < n; ++i) {
      for (int64_t j = first; j < std::min(first + kTile, i); ++j) {
        a[j + i * n] = conjugate(a[i + j * n]);
      }
    }
  }
}

/// LAPACK takes that for granted. Turning the phase of a column of L leaves L L^H as it is.
template <typename T>
void make_diagonal_real(T* a, int64_t n) {
  for (int64_t j = 0; j < n; ++j) {
    T* column = a + j * n;
    if (column[j].imag() == 0) continue;
    const T turn = std::conj(column[j]) / std::abs(column[j]);
    for (int64_t i = j + 1; i < n; ++i) column[i] *= turn;
    column[j] = std::abs(column[j]);
  }
}

/// LAPACK's potri on the lower triangle. Returns the place of the first zero on the diagonal, or 0.
template <typename T>
int32_t invert_from_cholesky(T* a, int64_t n) {
  if (n > kTinySize) {
    static const Routine kInvert = routine<T>("potri");
    if constexpr (kIsComplex<T>) make_diagonal_real(a, n);
    int32_t info = 0;
    kInvert('L', n, a, n, &info);
    return info;
  }
  for (int32_t j = 0; j < n; ++j) {
    if (a[j * (n + 1)] == T(0)) return j + 1;
  }
  // L becomes its inverse W, and that becomes W^H W. Each entry is read before it is replaced.
  for (int64_t j = n - 1; j >= 0; --j) {
    T* column = a + j * n;
    column[j] = T(1) / column[j];
    for (int64_t i = n - 1; i > j; --i) {
      T sum = 0;
      for (int64_t k = j + 1; k <= i; ++k) sum += a[i + k * n] * column[k];
      column[i] = -sum * column[j];
    }
  }
  for (int64_t j = 0; j < n; ++j) {
    for (int64_t i = j; i < n; ++i) {
      T sum = 0;
      for (int64_t k = i; k < n; ++k) sum += conjugate(a[k + i * n]) * a[k + j * n];
      a[i + j * n] = sum;
    }
  }
  return 0;
}

void cholesky_inverse(const CholeskyInverseAttributes& attributes, ViewSpan inputs,
                      ViewSpan outputs) {
  const auto a = Matrices::to_write(outputs[0], attributes.is_complex, inputs[0]);
  const StagedOutput info(outputs[1], DType::Int32);
  const int64_t n = a.rows;
  dispatch_elements(outputs[0].dtype, attributes.is_complex, [&]<typename T>() {
    for_matrices(a.count, work_of(n, n, n), [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) {
        info.data<int32_t>()[i] = invert_from_cholesky(a.at<T>(i), n);
        mirror(a.at<T>(i), n);
      }
    });
  });
  a.commit();
  info.commit();
}

void ldl_factor(const LdlFactorAttributes& attributes, ViewSpan inputs, ViewSpan outputs) {
  const auto a = Matrices::to_write(outputs[0], attributes.is_complex, inputs[0]);
  const StagedOutput pivots(outputs[1], DType::Int32);
  const StagedOutput info(outputs[2], DType::Int32);
  const int64_t n = a.rows;
  dispatch_elements(outputs[0].dtype, attributes.is_complex, [&]<typename T>() {
    const Routine factor = routine<T>("sytrf", attributes.hermitian ? "hetrf" : "sytrf");
    for_matrices(a.count, work_of(n, n, n), [&](int64_t begin, int64_t end) {
      Workspace<T> workspace;
      for (int64_t i = begin; i < end; ++i) {
        workspace.run([&](T* work, int64_t length) {
          factor('L', n, a.at<T>(i), a.step(), pivots.data<int32_t>() + i * n, work, length,
                 info.data<int32_t>() + i);
        });
        clear_above_diagonal(a.at<T>(i), n);
      }
    });
  });
  a.commit();
  pivots.commit();
  info.commit();
}

/// LAPACK trusts them. A block of 2 by 2 has the same negative pivot twice.
void check_ldl_pivots(const int32_t* pivots, int64_t n) {
  for (int64_t i = 0; i < n; ++i) {
    const int64_t pivot = pivots[i];
    const bool is_whole = pivot > 0 || (++i < n && pivots[i] == pivot);
    PLAIT_CHECK(is_whole && pivot != 0 && std::abs(pivot) <= n,
                "linalg.ldl_solve: expected pivots as ldl_factor gives them, in [1, {}] or in "
                "negative pairs, but got {}",
                n, pivot);
  }
}

void ldl_solve(const LdlSolveAttributes& attributes, ViewSpan inputs, ViewSpan outputs) {
  const auto a = Matrices::to_read(inputs[0], attributes.is_complex);
  const StagedInput pivots(inputs[2], DType::Int32);
  const int64_t n = a.rows;
  for (int64_t i = 0; i < a.count; ++i) check_ldl_pivots(pivots.data<int32_t>() + i * n, n);
  const auto x = Matrices::to_write(outputs[0], attributes.is_complex, inputs[1]);
  dispatch_elements(outputs[0].dtype, attributes.is_complex, [&]<typename T>() {
    const Routine solve = routine<T>("sytrs", attributes.hermitian ? "hetrs" : "sytrs");
    for_matrices(a.count, work_of(n, n, x.columns), [&](int64_t begin, int64_t end) {
      int32_t info = 0;
      for (int64_t i = begin; i < end; ++i) {
        solve('L', n, x.columns, a.at<T>(i), n, pivots.data<int32_t>() + i * n, x.at<T>(i), n,
              &info);
      }
    });
  });
  x.commit();
}

const KernelRegistration<CholeskyAttributes, cholesky> kCholesky;
const KernelRegistration<CholeskyInverseAttributes, cholesky_inverse> kCholeskyInverse;
const KernelRegistration<LdlFactorAttributes, ldl_factor> kLdlFactor;
const KernelRegistration<LdlSolveAttributes, ldl_solve> kLdlSolve;

}  // namespace
}  // namespace plait::cpu
