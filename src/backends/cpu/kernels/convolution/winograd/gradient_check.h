#pragma once

#include <cstdint>

#include "backends/cpu/kernels/convolution/volume.h"
#include "core/tensor_view.h"

// The rounding error in a kernel's gradient follows its *bound*: the sum over the tiles of (a b)^2,
// where a and b are the tile's largest values in the kernel's channel and in its filter. A direct
// sum's follows the squares of its own terms. A tap is safe if those are not far below the bound.

namespace plait::cpu::winograd {

/// The factors of a bound are scaled by these, which centres them in float32's range.
inline constexpr float kInputScale = 0x1p9F;
inline constexpr float kGradScale = 0x1p28F;

struct WeightGradient {
  /// Both in float32 or both in bfloat16.
  Volume input;
  Volume grad;
  /// The result, in float32.
  const TensorView& weight;
  /// Of a filter, each of 3x3 taps.
  int64_t planes;
  Triple padding;
  /// A row for each plane of each filter, `bounds_stride` apart.
  const float* bounds;
  int64_t bounds_stride;
};

/// Replaces unsafe taps by direct sums. Returns false if there are too many for that to pay, or if
/// a bound is not finite.
bool make_safe(const WeightGradient& gradient);

}  // namespace plait::cpu::winograd
