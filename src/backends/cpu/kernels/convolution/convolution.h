#pragma once

#include <cstdint>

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

/// A convolution over tensors of one dtype, none of them empty and all without gaps. The images are
/// channels-last or, for oneDNN alone, both in NC1HWC0. A gradient takes the place of the tensor
/// that it belongs to.
struct ConvolutionProblem {
  ConvolutionPass pass;
  const ConvolutionGeometry& geometry;
  const TensorView& input;
  const TensorView& weight;
  const TensorView& bias;
  const TensorView& output;
  /// For a method to claim, if it can.
  Epilogue* epilogue = nullptr;

  /// Whether there are several channels, each with one filter of its own.
  bool is_depthwise() const {
    return geometry.groups > 1 && input.shape[1] == geometry.groups &&
           output.shape[1] == geometry.groups;
  }
};

/// The gradient of a bias: the sum over all but the channels.
void sum_channels(const TensorView& image, const TensorView& sums);

/// Solves any problem in float32, float64 or int64 by matrix products over unfolded patches of the
/// input (im2col). The weight must be channels-last too.
void convolve_unfolded(const ConvolutionProblem& problem);

/// Solves a float32 problem. Returns false, having written nothing, unless it is depthwise.
bool convolve_depthwise(const ConvolutionProblem& problem);

/// Solves a float32 or bfloat16 problem. Returns false unless it has a 3x3 kernel at stride 1,
/// enough channels and positions for Winograd's method to pay, and values for which that is safe.
/// It may have written to the result by then, but has not claimed the epilogue.
bool convolve_by_winograd(const ConvolutionProblem& problem);

/// Computes a float32 weight gradient. Returns false, having written nothing, unless the problem is
/// one of the 2-D ones with few channels and many positions at which it beats oneDNN.
bool weight_gradient_in_bands(const ConvolutionProblem& problem);

}  // namespace plait::cpu
