#pragma once

#include <cstdint>
#include <mutex>
#include <span>
#include <utility>

#include "backends/cpu/kernels/staging.h"
#include "core/tensor_view.h"

namespace plait::cpu::winograd {

/// Computes single pixels of a 3x3 convolution the direct way, for those that Winograd's would get
/// wrong. Threads may use it at once.
class DirectSums {
 public:
  struct Operands {
    /// Channels-last, and both in float32 or both in bfloat16.
    const TensorView& source;
    const TensorView& result;
    /// In float32, as (9, the source's channels, the result's channels).
    TensorView taps;
    bool is_mirrored;
    /// The padding.
    int64_t top;
    int64_t left;
    /// Or null.
    const float* bias;
  };

  explicit DirectSums(Operands operands) : operands_(std::move(operands)) {}

  /// Writes these pixels of the result, which are numbered along rows and on through the samples.
  void write(std::span<const int64_t> pixels) const;

 private:
  template <typename T>
  void write_batch(std::span<const int64_t> pixels) const;

  Operands operands_;
  /// The taps without gaps. Most calls never need them.
  mutable Scratch dense_taps_;
  mutable std::once_flag taps_are_copied_;
};

}  // namespace plait::cpu::winograd
