#pragma once

// Gaussian elimination on one column-major matrix. Tiny ones take less time in a loop than a call
// into OpenBLAS does, which also takes a lock that all threads share.

#include <utility>

#include "backends/cpu/kernels/linalg/matrices.h"

namespace plait::cpu {

inline constexpr int64_t kTinySize = 16;

struct Triangle {
  bool upper = false;
  bool has_unit_diagonal = false;
  bool is_row_major = false;
};

/// Overwrites the n by k matrix `b` with the solution. Neither size is zero.
template <typename T>
void solve_triangle(const T* a, Triangle triangle, int64_t n, T* b, int64_t k) {
  if (n > kTinySize || n * k > 4 * kTinySize) {
    static const Routine kForVector = routine<T>("trsv");
    static const Routine kForMatrix = routine<T>("trsm");
    const char half = triangle.upper != triangle.is_row_major ? 'U' : 'L';
    const char turn = triangle.is_row_major ? 'T' : 'N';
    const char diagonal = triangle.has_unit_diagonal ? 'U' : 'N';
    if (k == 1) return kForVector(half, turn, diagonal, n, a, n, b, 1);
    return kForMatrix('L', half, turn, diagonal, n, k, T(1), a, n, b, n);
  }
  const int64_t down = triangle.is_row_major ? n : 1;
  const int64_t across = triangle.is_row_major ? 1 : n;
  for (int64_t step = 0; step < n; ++step) {
    const int64_t i = triangle.upper ? n - 1 - step : step;
    const int64_t first = triangle.upper ? i + 1 : 0;
    for (T* x = b; x != b + n * k; x += n) {
      T rest = x[i];
      for (int64_t j = first; j < first + step; ++j) rest -= a[i * down + j * across] * x[j];
      x[i] = triangle.has_unit_diagonal ? rest : rest / a[i * (n + 1)];
    }
  }
}

/// LAPACK's measure, so that the pivots are the same.
template <typename T>
Real<T> size_as_pivot(T value) {
  if constexpr (kIsComplex<T>) return std::abs(value.real()) + std::abs(value.imag());
  return std::abs(value);
}

/// A size that is a constant unrolls the loops.
template <typename T>
int32_t factor_tiny_lu(T* a, auto m, auto n, int32_t* pivots) {
  int32_t info = 0;
  for (int64_t j = 0; j < std::min<int64_t>(m, n); ++j) {
    T* column = a + j * m;
    int64_t pivot = j;
    Real<T> largest = size_as_pivot(column[j]);
    for (int64_t i = j + 1; i < m; ++i) {
      const Real<T> size = size_as_pivot(column[i]);
      pivot += (i - pivot) * (size > largest);  // a branch would often be mispredicted
      largest = std::max(largest, size);
    }
    pivots[j] = static_cast<int32_t>(pivot + 1);
    const T divisor = column[pivot];
    if (divisor == T(0)) {
      if (info == 0) info = static_cast<int32_t>(j + 1);
      continue;
    }
    for (int64_t k = 0; k < n; ++k) std::swap(a[k * m + j], a[k * m + pivot]);
    for (int64_t i = j + 1; i < m; ++i) column[i] /= divisor;
    for (int64_t k = j + 1; k < n; ++k) {
      T* later = a + k * m;
      const T factor = later[j];
#pragma omp simd
      for (int64_t i = j + 1; i < m; ++i) later[i] -= factor * column[i];
    }
  }
  return info;
}

/// LAPACK's getrf. Returns its info.
template <typename T>
int32_t factor_lu(T* a, int64_t m, int64_t n, int32_t* pivots) {
  constexpr std::integral_constant<int64_t, 3> kThree;
  constexpr std::integral_constant<int64_t, 4> kFour;
  if constexpr (!kIsComplex<T>) {
    if (m == 3 && n == 3) return factor_tiny_lu(a, kThree, kThree, pivots);
    if (m == 4 && n == 4) return factor_tiny_lu(a, kFour, kFour, pivots);
  }
  if (std::max(m, n) <= kTinySize || std::min(m, n) == 0) return factor_tiny_lu(a, m, n, pivots);
  static const Routine kSerial = routine<T>("getrf");
  static const Routine kRecursive = routine<T>("getrf2");
  int32_t info = 0;
  (is_worth_threads(std::min(m, n)) ? kRecursive : kSerial)(m, n, a, m, pivots, &info);
  return info;
}

/// Exchanges the rows of an m by k matrix as `count` pivots say.
template <typename T>
void exchange_rows(T* b, int64_t m, int64_t k, const int32_t* pivots, int64_t count,
                   bool backwards) {
  if (count > kTinySize) {
    static const Routine kExchange = routine<T>("laswp");
    return kExchange(k, b, m, 1, count, pivots, backwards ? -1 : 1);
  }
  for (int64_t step = 0; step < count; ++step) {
    const int64_t i = backwards ? count - 1 - step : step;
    for (T* column = b; column != b + m * k; column += m) {
      std::swap(column[i], column[pivots[i] - 1]);
    }
  }
}

}  // namespace plait::cpu
