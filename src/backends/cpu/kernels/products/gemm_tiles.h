#pragma once

#include <cstdint>

#include "backends/cpu/kernels/products/gemm.h"
#include "backends/cpu/kernels/staging.h"

namespace plait::cpu {

/// `gemm` in float32 or float64 by plait's own loops. It takes any gaps, costs next to nothing to
/// start, and gives the same bits for every thread count.
void gemm_in_tiles(const Gemm& problem);

/// Whether `gemm_in_tiles` beats oneDNN on this float32 product, given which of its two routines
/// would take it. That is known only for x86.
bool tiles_are_fastest(const Gemm& problem, bool against_sgemm);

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
