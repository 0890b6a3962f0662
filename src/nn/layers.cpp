#include "plait/nn/layers.h"

#include <array>

#include "core/check.h"
#include "plait/nn/init.h"
#include "plait/ops/batch_norm.h"
#include "plait/ops/creation.h"
#include "plait/ops/matmul.h"

namespace plait::nn {
namespace {

Tensor empty_if(bool wanted, int64_t size) { return wanted ? empty(size) : Tensor(); }

/// The weight of a convolution, of shape (outer, inner / groups, ...kernel_size).
Tensor empty_kernel(int spatial_dims, int64_t outer, int64_t inner, int64_t groups,
                    const Dims& kernel_size) {
  PLAIT_CHECK_AS(ValueError, groups > 0 && outer % groups == 0 && inner % groups == 0,
                 "Conv: expected channels that are divisible by positive groups, but got {} and {} "
                 "channels in {} groups",
                 inner, outer, groups);
  PLAIT_CHECK_AS(ValueError, kernel_size.rank() == 1 || kernel_size.rank() == spatial_dims,
                 "Conv: expected 1 or {} kernel sizes, but got {}", spatial_dims, kernel_size);
  Dims shape = {outer, inner / groups};
  shape.append(kernel_size.begin(), kernel_size.end());
  shape.resize(2 + static_cast<size_t>(spatial_dims), kernel_size[0]);
  return empty(shape);
}

}  // namespace

Linear::Linear(int64_t in_features, int64_t out_features, const LinearOptions& options)
    : weight(register_parameter("weight", empty({out_features, in_features}))),
      bias(register_parameter("bias", empty_if(options.bias, out_features))) {
  init::reset_weight_and_bias(weight, bias);
}

Tensor Linear::forward(const Tensor& input) { return linear(input, weight, bias); }

template <int kSpatialDims>
Conv<kSpatialDims>::Conv(int64_t in_channels, int64_t out_channels, const Dims& kernel_size,
                         const ConvOptions& options)
    : weight(register_parameter("weight", empty_kernel(kSpatialDims, out_channels, in_channels,
                                                       options.groups, kernel_size))),
      bias(register_parameter("bias", empty_if(options.bias, out_channels))),
      options_{.stride = options.stride,
               .padding = options.padding,
               .dilation = options.dilation,
               .groups = options.groups,
               .pad_same = options.pad_same,
               .padding_mode = options.padding_mode} {
  init::reset_weight_and_bias(weight, bias);
}

template <int kSpatialDims>
Tensor Conv<kSpatialDims>::forward(const Tensor& input) {
  constexpr std::array kFunctions = {conv1d, conv2d, conv3d};
  return kFunctions[kSpatialDims - 1](input, weight, bias, options_);
}

template <int kSpatialDims>
ConvTranspose<kSpatialDims>::ConvTranspose(int64_t in_channels, int64_t out_channels,
                                           const Dims& kernel_size,
                                           const ConvTransposeOptions& options)
    : weight(register_parameter("weight", empty_kernel(kSpatialDims, in_channels, out_channels,
                                                       options.groups, kernel_size))),
      bias(register_parameter("bias", empty_if(options.bias, out_channels))),
      options_{.stride = options.stride,
               .padding = options.padding,
               .output_padding = options.output_padding,
               .groups = options.groups,
               .dilation = options.dilation} {
  init::reset_weight_and_bias(weight, bias);
}

template <int kSpatialDims>
Tensor ConvTranspose<kSpatialDims>::forward(const Tensor& input) {
  constexpr std::array kFunctions = {conv_transpose1d, conv_transpose2d, conv_transpose3d};
  return kFunctions[kSpatialDims - 1](input, weight, bias, options_);
}

template <int kSpatialDims>
BatchNorm<kSpatialDims>::BatchNorm(int64_t num_features, const BatchNormOptions& options)
    : weight(register_parameter("weight", options.affine ? ones(num_features) : Tensor())),
      bias(register_parameter("bias", options.affine ? zeros(num_features) : Tensor())),
      running_mean(register_buffer("running_mean", {})),
      running_var(register_buffer("running_var", {})),
      num_batches_tracked(register_buffer("num_batches_tracked", {})),
      options_(options) {
  if (options.track_running_stats) {
    running_mean = zeros(num_features);
    running_var = ones(num_features);
    num_batches_tracked = zeros({}, {.dtype = DType::Int64});
  }
}

template <int kSpatialDims>
Tensor BatchNorm<kSpatialDims>::forward(const Tensor& input) {
  PLAIT_CHECK_AS(ValueError,
                 input.dim() == kSpatialDims + 2 || (kSpatialDims == 1 && input.dim() == 2),
                 "BatchNorm{}d: expected {}{}D input, but got {}D input", kSpatialDims,
                 kSpatialDims == 1 ? "2D or " : "", kSpatialDims + 2, input.dim());
  const bool updates = training() && options_.track_running_stats;
  double momentum = options_.momentum.value_or(0);
  if (updates && !options_.momentum) momentum = 1 / (num_batches_tracked.item<double>() + 1);
  Tensor output = batch_norm(input, running_mean, running_var, weight, bias,
                             {.training = training() || !options_.track_running_stats,
                              .momentum = momentum,
                              .eps = options_.eps});
  if (updates) num_batches_tracked.add_(1);
  return output;
}

template class Conv<1>;
template class Conv<2>;
template class Conv<3>;
template class ConvTranspose<1>;
template class ConvTranspose<2>;
template class ConvTranspose<3>;
template class BatchNorm<1>;
template class BatchNorm<2>;
template class BatchNorm<3>;

}  // namespace plait::nn
