#pragma once

#include <cstdint>

#include "backends/cpu/kernels/staging.h"
#include "core/tensor_view.h"
#include "ops/attributes/convolution.h"

namespace plait::cpu {

class Epilogue;

/// Which tensors of a ConvolutionProblem are computed from the others.
enum class ConvolutionPass : uint8_t {
  /// `output`.
  Forward,
  /// `input`. There is no bias.
  DataGradient,
  /// `weight`, and `bias` if that is defined.
  WeightGradient,
};

/// How a method wants its operands: in one dtype, without gaps, and the images channels-last.
struct ConvolutionForm {
  DType dtype;
  Order weight_order;
  /// For oneDNN alone: both images are in NC1HWC0 instead.
  bool blocked = false;
};

/// A convolution of tensors that are not empty. A gradient takes the place of the tensor that it
/// belongs to. A method is asked whether a problem suits it before the tensors are brought into
/// their `form`, so then only their shapes count.
struct ConvolutionProblem {
  ConvolutionPass pass;
  const ConvolutionGeometry& geometry;
  const TensorView& input;
  const TensorView& weight;
  const TensorView& bias;
  const TensorView& output;
  ConvolutionForm form;
  /// For a method to claim, if it can.
  Epilogue* epilogue = nullptr;

  /// Whether there are several channels, each with one filter of its own.
  bool is_depthwise() const {
    return geometry.groups > 1 && input.shape[1] == geometry.groups &&
           output.shape[1] == geometry.groups;
  }
  /// The input and the output, which change places in the data gradient.
  const TensorView& source() const {
    return pass == ConvolutionPass::DataGradient ? output : input;
  }
  const TensorView& result() const {
    return pass == ConvolutionPass::DataGradient ? input : output;
  }
  /// A weight without gaps, as (taps, the source's channels, the result's channels).
  TensorView taps_of(const TensorView& dense) const {
    const size_t from = pass == ConvolutionPass::DataGradient ? 0 : 1;
    return dense.with({{geometry.kernel_size.product(), dense.shape[from], dense.shape[1 - from]},
                       {dense.strides.back(), dense.strides[from], dense.strides[1 - from]},
                       dense.offset});
  }
};

/// The gradient of a bias: the sum over all but the channels.
void sum_channels(const TensorView& image, const TensorView& sums);

/// Solves any problem in float32, float64 or int64 by matrix products over unfolded patches of the
/// input (im2col). The weight must be channels-last too.
void convolve_unfolded(const ConvolutionProblem& problem);

/// For a depthwise problem in float32.
void convolve_depthwise(const ConvolutionProblem& problem);

/// Whether it has a 3x3 or 5x5 kernel, of any depth, at stride 1, and enough channels and positions
/// for the method to pay.
bool suits_winograd(const ConvolutionProblem& problem);
/// In float32 or bfloat16. Returns false if it meets values for which the method is not safe. It
/// may have written to the result by then, but has not claimed the epilogue.
bool convolve_by_winograd(const ConvolutionProblem& problem);

/// Whether it is a forward pass that is fastest as one of plait's matrix products.
bool suits_product(const ConvolutionProblem& problem);
/// In float32 or bfloat16.
void convolve_as_product(const ConvolutionProblem& problem);

/// Whether it is a forward pass or a data gradient with a small weight and long rows.
bool suits_direct(const ConvolutionProblem& problem);
/// In float32.
void convolve_directly(const ConvolutionProblem& problem);

/// Whether it is a forward pass or a data gradient whose result has very few channels.
bool suits_dots(const ConvolutionProblem& problem);
/// In float32.
void convolve_by_dots(const ConvolutionProblem& problem);

/// Whether it has stride 1, very few channels on both sides, and many pixels.
bool suits_planes(const ConvolutionProblem& problem);
/// In float32. It may return false, with nothing written, if a value is not finite.
bool convolve_in_planes(const ConvolutionProblem& problem);

/// Whether it is one of the weight gradients with few channels and many positions at which
/// bands beat oneDNN.
bool suits_bands(const ConvolutionProblem& problem);
/// In float32. It may return false, with nothing written, if a value is not finite.
bool weight_gradient_in_bands(const ConvolutionProblem& problem);

}  // namespace plait::cpu
