#pragma once

// What the kernels of linear algebra share: batches as LAPACK takes them, and their loop.

#include <algorithm>
#include <cmath>
#include <complex>
#include <limits>
#include <optional>

#include "backends/cpu/kernels/kernels.h"
#include "backends/cpu/kernels/staging.h"
#include "backends/cpu/lapack/routine.h"
#include "backends/cpu/runtime/threads.h"
#include "core/check.h"
#include "ops/attributes/linalg.h"

namespace plait::cpu {

using lapack::kIsComplex;
using lapack::Real;
using lapack::Routine;
using lapack::routine;

/// A batch of column-major matrices without gaps.
class Matrices {
 public:
  static Matrices to_read(const TensorView& input, bool is_complex);
  /// A copy that LAPACK may overwrite.
  static Matrices to_destroy(const TensorView& input, bool is_complex);
  /// The kernel calls `commit` when it has written them. They start as `initial`, if that is given.
  static Matrices to_write(const TensorView& output, bool is_complex,
                           const TensorView& initial = {});

  template <typename T>
  T* at(int64_t index) const {
    return static_cast<T*>(first_) + index * rows * columns;
  }
  /// LAPACK's leading dimension, which is never zero.
  int64_t step() const { return std::max<int64_t>(rows, 1); }
  void commit() const;

  int64_t count = 0;
  int64_t rows = 0;
  int64_t columns = 0;

 private:
  Matrices(const TensorView& view, bool is_complex);

  void* first_ = nullptr;
  Scratch scratch_;
  std::optional<StagedInput> input_;
  std::optional<StagedOutput> output_;
};

/// With each matrix transposed.
TensorView transposed(const TensorView& matrices, bool is_complex);

/// Calls `body(begin, end)` for ranges of a batch whose items each take about `work`
/// multiplications. A few large ones run in turn, so that each has all threads.
void for_matrices(int64_t count, double work, FunctionRef<void(int64_t, int64_t)> body);

inline double work_of(int64_t a, int64_t b, int64_t c) {
  return static_cast<double>(a) * static_cast<double>(b) * static_cast<double>(c);
}

/// Whether a factorization of this size is worth LAPACK's recursive routine. That calls the BLAS,
/// and so uses plait's threads, which OpenBLAS's own version does not.
inline bool is_worth_threads(int64_t size) { return size >= 384 && available_threads() > 1; }

/// Calls `body<T>()` with the type of the elements.
template <typename Body>
void dispatch_elements(DType dtype, bool is_complex, const Body& body) {
  if (is_complex && dtype == DType::Float32) return body.template operator()<std::complex<float>>();
  if (is_complex) return body.template operator()<std::complex<double>>();
  if (dtype == DType::Float32) return body.template operator()<float>();
  body.template operator()<double>();
}

/// Uninitialized working memory.
template <typename T>
class Buffer {
 public:
  explicit Buffer(int64_t count) : scratch_(std::max<int64_t>(count, 1) * int64_t{sizeof(T)}) {}
  T* data() const { return scratch_.data<T>(); }

 private:
  Scratch scratch_;
};

/// LAPACK's `work`, for calls on matrices of one size.
template <typename T>
class Workspace {
 public:
  /// Calls `call(work, length)`. The first time, a call with the length -1 asks for the best one.
  void run(FunctionRef<void(T*, int64_t)> call) {
    if (!buffer_) {
      T best{};
      call(&best, -1);
      const double wanted = std::ceil(std::real(best));
      PLAIT_CHECK(wanted >= 0 && wanted <= std::numeric_limits<int32_t>::max(),
                  "linalg: expected matrices whose workspace LAPACK can count in 32 bits");
      length_ = std::max<int64_t>(static_cast<int64_t>(wanted), 1);
      buffer_.emplace(length_);
    }
    call(buffer_->data(), length_);
  }

 private:
  std::optional<Buffer<T>> buffer_;
  int64_t length_ = 0;
};

template <typename T>
T conjugate(T value) {
  if constexpr (kIsComplex<T>) return std::conj(value);
  return value;
}

template <typename T>
bool all_finite(const T* values, int64_t count) {
  const auto* parts = reinterpret_cast<const Real<T>*>(values);
  int unfit = 0;
  for (int64_t i = 0; i < count * (kIsComplex<T> ? 2 : 1); ++i) unfit |= !std::isfinite(parts[i]);
  return unfit == 0;
}

template <typename T>
void fill_with_nan(T* values, int64_t count) {
  std::fill_n(reinterpret_cast<Real<T>*>(values), count * (kIsComplex<T> ? 2 : 1),
              std::numeric_limits<Real<T>>::quiet_NaN());
}

template <typename T>
void clear_above_diagonal(T* a, int64_t n) {
  for (int64_t j = 1; j < n; ++j) std::fill_n(a + j * n, j, T(0));
}

}  // namespace plait::cpu
