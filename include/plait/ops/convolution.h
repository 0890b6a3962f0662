#pragma once

#include <cstdint>

#include "plait/ops/pad.h"
#include "plait/schema.h"
#include "plait/tensor.h"

// Inputs are (batch, channels, ...), or (channels, ...) for one sample. Each option that is a list
// has one entry for each spatial dimension, or one for all of them.

namespace plait {

struct ConvOptions {
  Dims stride = 1;
  /// On both sides.
  Dims padding = 0;
  Dims dilation = 1;
  int64_t groups = 1;
  /// Pads so that the result is as large as the input, in place of `padding`. It needs stride 1.
  bool pad_same = false;
  /// What the padding holds; Constant means zeros.
  PadMode padding_mode = PadMode::Constant;
};

/// Cross-correlation with a `weight` of shape (out_channels, in_channels / groups, ...).
PLAIT_OP(function, functional, autocast(Half), via(convolve<conv1d>),
         "conv1d(input, weight, bias=None, stride=1, padding=0, dilation=1, groups=1)")
Tensor conv1d(const Tensor& input, const Tensor& weight, const Tensor& bias = {},
              const ConvOptions& options = {});
PLAIT_OP(function, functional, autocast(Half), via(convolve<conv2d>),
         "conv2d(input, weight, bias=None, stride=1, padding=0, dilation=1, groups=1)")
Tensor conv2d(const Tensor& input, const Tensor& weight, const Tensor& bias = {},
              const ConvOptions& options = {});
PLAIT_OP(function, functional, autocast(Half), via(convolve<conv3d>),
         "conv3d(input, weight, bias=None, stride=1, padding=0, dilation=1, groups=1)")
Tensor conv3d(const Tensor& input, const Tensor& weight, const Tensor& bias = {},
              const ConvOptions& options = {});

struct ConvTransposeOptions {
  Dims stride = 1;
  /// Trimmed from both sides of the result.
  Dims padding = 0;
  /// Added to the far side of the result; less than the stride or the dilation.
  Dims output_padding = 0;
  int64_t groups = 1;
  Dims dilation = 1;
};

/// The adjoint of a convolution, with a `weight` of shape (in_channels, out_channels / groups,
/// ...).
PLAIT_OP(function, functional, autocast(Half))
Tensor conv_transpose1d(const Tensor& input, const Tensor& weight, const Tensor& bias = {},
                        const ConvTransposeOptions& options = {});
PLAIT_OP(function, functional, autocast(Half))
Tensor conv_transpose2d(const Tensor& input, const Tensor& weight, const Tensor& bias = {},
                        const ConvTransposeOptions& options = {});
PLAIT_OP(function, functional, autocast(Half))
Tensor conv_transpose3d(const Tensor& input, const Tensor& weight, const Tensor& bias = {},
                        const ConvTransposeOptions& options = {});

}  // namespace plait
