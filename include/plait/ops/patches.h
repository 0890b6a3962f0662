#pragma once

#include <cstdint>

#include "plait/schema.h"
#include "plait/tensor.h"

// Ops that move an image's elements between its positions and its channels.

namespace plait {

/// Rearranges (..., C * r * r, H, W) to (..., C, H * r, W * r).
PLAIT_OP(function, functional)
Tensor pixel_shuffle(const Tensor& input, int64_t upscale_factor);

/// The inverse of `pixel_shuffle`.
PLAIT_OP(function, functional)
Tensor pixel_unshuffle(const Tensor& input, int64_t downscale_factor);

/// Splits the channels of (N, C, ...) into `groups`, and interleaves those.
PLAIT_OP(function, functional)
Tensor channel_shuffle(const Tensor& input, int64_t groups);

/// Each list is one number, or one each for height and width.
struct PatchOptions {
  Dims dilation = 1;
  /// Zeros on both sides.
  Dims padding = 0;
  Dims stride = 1;
};

/// Copies each sliding patch of (N, C, H, W) or (C, H, W) to a column of (N, C * kernel area,
/// patches).
PLAIT_OP(functional, "unfold(input, kernel_size, dilation=1, padding=0, stride=1)")
Tensor im2col(const Tensor& input, const Dims& kernel_size, const PatchOptions& options = {});

/// The adjoint of copying patches to columns: it sums the columns into an image of `output_size`.
PLAIT_OP(functional, "fold(input, output_size, kernel_size, dilation=1, padding=0, stride=1)")
Tensor col2im(const Tensor& input, const Dims& output_size, const Dims& kernel_size,
              const PatchOptions& options = {});

}  // namespace plait
