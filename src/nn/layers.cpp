#include "plait/nn/layers.h"

#include <array>

#include "core/check.h"
#include "nn/parameters.h"
#include "plait/nn/init.h"
#include "plait/ops/creation.h"
#include "plait/ops/matmul.h"

namespace plait::nn {
namespace {

Tensor empty_if(bool wanted, int64_t size) { return wanted ? empty(size) : Tensor(); }

Tensor empty_kernel(int spatial_dims, int64_t in_channels, int64_t out_channels, Dims kernel_size,
                    int64_t groups, bool transposed) {
  const std::string layer = fmt::format("Conv{}{}d", transposed ? "Transpose" : "", spatial_dims);
  PLAIT_CHECK_AS(ValueError, kernel_size.rank() == 1 || kernel_size.rank() == spatial_dims,
                 "{}: expected 1 or {} kernel sizes, but got {}", layer, spatial_dims, kernel_size);
  const int64_t first = kernel_size[0];
  kernel_size.resize(static_cast<size_t>(spatial_dims), first);
  return empty(
      conv_weight_shape(layer, in_channels, out_channels, kernel_size, groups, transposed));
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
    : weight(register_parameter("weight",
                                empty_kernel(kSpatialDims, in_channels, out_channels, kernel_size,
                                             options.groups, /*transposed=*/false))),
      bias(register_parameter("bias", empty_if(options.bias, out_channels))),
      options_{.stride = options.stride,
               .padding = options.padding,
               .dilation = options.dilation,
               .groups = options.groups,
               .pad_same = options.pad_same,
               .padding_mode = options.padding_mode} {
  if (options.pad_same) check_same_padding(fmt::format("Conv{}d", kSpatialDims), options.stride);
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
    : weight(register_parameter("weight",
                                empty_kernel(kSpatialDims, in_channels, out_channels, kernel_size,
                                             options.groups, /*transposed=*/true))),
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

template class Conv<1>;
template class Conv<2>;
template class Conv<3>;
template class ConvTranspose<1>;
template class ConvTranspose<2>;
template class ConvTranspose<3>;

}  // namespace plait::nn
