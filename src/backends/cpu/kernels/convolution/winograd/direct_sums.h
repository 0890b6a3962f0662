#pragma once

#include <cstdint>
#include <mutex>
#include <span>
#include <utility>

#include "backends/cpu/kernels/convolution/volume.h"
#include "backends/cpu/kernels/staging.h"
#include "core/tensor_view.h"

namespace plait::cpu::winograd {

/// Computes single pixels of a convolution the direct way, for those that Winograd's would get
/// wrong. Threads may use it at once.
class DirectSums {
 public:
  struct Operands {
    /// Both in float32 or both in bfloat16.
    Volume source;
    Volume result;
    /// In float32, as (taps, the source's channels, the result's channels).
    TensorView taps;
    bool is_mirrored;
    Triple kernel;
    Triple padding;
    /// Or null.
    const float* bias;
  };

  explicit DirectSums(Operands operands) : operands_(std::move(operands)) {}

  /// Writes the result's pixels with these numbers.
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
