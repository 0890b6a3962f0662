#pragma once

#include <cstdint>
#include <span>

#include "backends/cpu/kernels/products/gemm.h"
#include "backends/cpu/kernels/staging.h"

namespace plait::cpu {

/// `gemm` by plait's own loops, in float32 or float64, and in bfloat16 where `tiles_are_fastest`.
/// It takes any gaps, costs next to nothing to start, and gives the same bits for every thread
/// count.
void gemm_in_tiles(const Gemm& problem);

/// The rows of an `a` that are windows of an image, each made of runs of equal length. All is
/// counted in elements, and for bfloat16 must be even.
struct GemmWindows {
  /// Where each row begins in `a.data`.
  std::span<const int64_t> rows;
  /// Where each run begins in its row.
  std::span<const int64_t> runs;
};

/// `gemm_in_tiles` with such an `a`.
void gemm_of_windows(const Gemm& problem, const GemmWindows& windows);

/// Whether `gemm_in_tiles` beats oneDNN on this float32 or bfloat16 product, given which of its two
/// routines would take it. That is known only for x86.
bool tiles_are_fastest(const Gemm& problem, bool against_sgemm);

/// Those for one dtype and processor.
struct TileRoutines {
  void (*multiply)(const Gemm& problem, const GemmWindows* windows);
  Scratch (*pack)(const GemmFactor& b, int64_t k, int64_t n);
};

/// The (k, n) factor `b` of several products, rearranged once for all of them.
class PackedFactor {
 public:
  /// Without `is_reused` it only stands for `b`.
  PackedFactor(GemmFactor b, DType dtype, int64_t k, int64_t n, bool is_reused);

  const GemmFactor& factor() const { return factor_; }

 private:
  Scratch panels_;
  GemmFactor factor_;
};

}  // namespace plait::cpu
