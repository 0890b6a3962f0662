#pragma once

#include <cstdint>

#include "plait/dtype.h"

namespace plait::cpu {

class Epilogue;

/// A matrix with contiguous rows, or contiguous columns if `transposed`, `stride` elements apart.
struct GemmFactor {
  const void* data = nullptr;
  int64_t stride = 0;
  bool transposed = false;
  /// Set by PackedFactor alone.
  bool is_packed = false;
  /// For the `b` of a float32 product that `are_few_rows`, which widens it as it reads.
  bool is_bfloat16 = false;

  int64_t row_stride() const { return transposed ? 1 : stride; }
  int64_t column_stride() const { return transposed ? stride : 1; }
};

/// c (m, n) = a (m, k) b (k, n) + bias (n), where no size is zero.
struct Gemm {
  /// One that `gemm_dtype` returns. bfloat16 needs matrices without gaps, and cannot accumulate.
  DType dtype = DType::Float32;
  int64_t m = 0;
  int64_t n = 0;
  int64_t k = 0;
  GemmFactor a;
  GemmFactor b;
  void* c = nullptr;
  /// The distance between the rows of `c`.
  int64_t c_stride = 0;
  /// Contiguous, or null.
  const void* bias = nullptr;
  /// Whether to add to what `c` holds, in place of a bias.
  bool accumulate = false;
  /// Claimed, if `c` is all of its result and the method of multiplying allows it.
  Epilogue* epilogue = nullptr;
  /// Whether `b` is all of the kernel's `kept_input`.
  bool may_keep_b = false;

  double multiplications() const {
    return static_cast<double>(m) * static_cast<double>(n) * static_cast<double>(k);
  }
};

/// About as many vectorized multiplications as repay waking another thread.
inline constexpr double kGrainMultiplications = 1 << 19;

/// The `grain` for items that each take this many multiplications.
inline int64_t grain_for_multiplications(double count) {
  return static_cast<int64_t>(kGrainMultiplications / count) + 1;
}

/// The dtype in which products of `dtype` are computed.
DType gemm_dtype(DType dtype);

/// Sets these rows and columns of `c` to the bias, or to zeros, unless the product is to be added.
void start_sums(const Gemm& problem, int64_t first_row, int64_t last_row, int64_t first_column,
                int64_t last_column);

/// Uses the available threads if the product is large enough.
void gemm(const Gemm& problem);

}  // namespace plait::cpu
