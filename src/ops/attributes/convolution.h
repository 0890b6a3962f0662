#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

#include "core/fields.h"
#include "core/kernel_type.h"
#include "plait/dims.h"

namespace plait {

/// How an input (N, I, ...), a weight (O, I / groups, ...) and an output (N, O, ...) line up. Each
/// list has one entry for each of the one to three spatial dimensions. Along one of them, tap `t`
/// of output `o` reads the input at `o * stride + t * dilation - padding`, and zero outside it.
struct ConvolutionGeometry {
  Dims input_size;
  Dims kernel_size;
  Dims output_size;
  Dims stride;
  /// Before the input. The padding after it follows from `output_size`.
  Dims padding;
  Dims dilation;
  int64_t groups = 1;
  PLAIT_FIELDS(ConvolutionGeometry, input_size, kernel_size, output_size, stride, padding, dilation,
               groups)

  size_t rank() const { return input_size.size(); }
  /// The distance from the first tap to just past the last.
  int64_t span(size_t dim) const { return (kernel_size[dim] - 1) * dilation[dim] + 1; }
  /// How far the last tap of the last output lies past the input; negative if it falls short.
  int64_t padding_after(size_t dim) const {
    return (output_size[dim] - 1) * stride[dim] + span(dim) - padding[dim] - input_size[dim];
  }

  friend bool operator==(const ConvolutionGeometry&, const ConvolutionGeometry&) = default;
};

/// From the input, the weight and an optional bias (O) to the output.
struct ConvolutionAttributes {
  static constexpr std::string_view kName = "convolution";
  static constexpr KernelTraits kTraits{.takes_epilogue = true, .kept_input = 1, .channel_bias = 2};

  ConvolutionGeometry geometry;
  PLAIT_FIELDS(ConvolutionAttributes, geometry)

  friend bool operator==(const ConvolutionAttributes&, const ConvolutionAttributes&) = default;
};

/// From the output's gradient and the weight to the input's gradient: a transposed convolution.
struct ConvolutionDataGradientAttributes {
  static constexpr std::string_view kName = "convolution_data_gradient";
  static constexpr KernelTraits kTraits{.takes_epilogue = true, .kept_input = 1};

  ConvolutionGeometry geometry;
  PLAIT_FIELDS(ConvolutionDataGradientAttributes, geometry)

  friend bool operator==(const ConvolutionDataGradientAttributes&,
                         const ConvolutionDataGradientAttributes&) = default;
};

/// From the input and the output's gradient to the weight's gradient.
struct ConvolutionWeightGradientAttributes {
  static constexpr std::string_view kName = "convolution_weight_gradient";

  ConvolutionGeometry geometry;
  /// Whether the bias's gradient is a second result. The weight must then not be empty.
  bool with_bias = false;
  /// Whether the first result has channels-last strides.
  bool channels_last = false;
  PLAIT_FIELDS(ConvolutionWeightGradientAttributes, geometry, with_bias, channels_last)

  friend bool operator==(const ConvolutionWeightGradientAttributes&,
                         const ConvolutionWeightGradientAttributes&) = default;
};

}  // namespace plait
