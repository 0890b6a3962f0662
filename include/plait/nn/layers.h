#pragma once

// The layers that have parameters. They are made on the CPU in the default dtype; see `Module::to`.

#include <cstdint>

#include "plait/nn/module.h"
#include "plait/nn/normalization.h"
#include "plait/ops/convolution.h"

namespace plait::nn {

struct LinearOptions {
  bool bias = true;
};

/// matmul(input, weight.t()) + bias, over the last dimension.
class Linear : public Layer {
 public:
  Linear(int64_t in_features, int64_t out_features, const LinearOptions& options = {});
  Tensor forward(const Tensor& input) override;

  Tensor& weight;
  /// Undefined if the layer has none, as are all tensors that an option leaves out.
  Tensor& bias;
};

/// Each list has one entry for each spatial dimension, or one for all of them.
struct ConvOptions {
  Dims stride = 1;
  Dims padding = 0;
  Dims dilation = 1;
  int64_t groups = 1;
  bool bias = true;
  /// What the padding holds; Constant means zeros.
  PadMode padding_mode = PadMode::Constant;
  /// Pads so that the result is as large as the input, in place of `padding`. It needs stride 1.
  bool pad_same = false;
};

/// A convolution over (N, C, ...) or (C, ...).
template <int kSpatialDims>
class Conv : public Layer {
 public:
  Conv(int64_t in_channels, int64_t out_channels, const Dims& kernel_size,
       const ConvOptions& options = {});
  Tensor forward(const Tensor& input) override;

  Tensor& weight;
  Tensor& bias;

 private:
  plait::ConvOptions options_;
};

using Conv1d = Conv<1>;
using Conv2d = Conv<2>;
using Conv3d = Conv<3>;

struct ConvTransposeOptions {
  Dims stride = 1;
  Dims padding = 0;
  Dims output_padding = 0;
  int64_t groups = 1;
  bool bias = true;
  Dims dilation = 1;
};

/// A transposed convolution over (N, C, ...) or (C, ...).
template <int kSpatialDims>
class ConvTranspose : public Layer {
 public:
  ConvTranspose(int64_t in_channels, int64_t out_channels, const Dims& kernel_size,
                const ConvTransposeOptions& options = {});
  Tensor forward(const Tensor& input) override;

  Tensor& weight;
  Tensor& bias;

 private:
  plait::ConvTransposeOptions options_;
};

using ConvTranspose1d = ConvTranspose<1>;
using ConvTranspose2d = ConvTranspose<2>;
using ConvTranspose3d = ConvTranspose<3>;

}  // namespace plait::nn
