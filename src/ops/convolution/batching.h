#pragma once

// Under `vmap`, convolutions in which each sample has a weight, or a weight's gradient, of its own.

#include "ops/attributes/convolution.h"
#include "ops/transform_rules.h"

namespace plait {

/// Whether one sample, of this many images, is so much work that nothing is gained by joining it
/// with others. `weight` is the shape of its weight.
bool is_worth_a_call(const ConvolutionGeometry& geometry, int64_t images, const Dims& weight);

/// An (N, C, ...) input as (N, size * C, ...), for a convolution with groups for each sample.
Tensor samples_as_groups(const Batch& batch, size_t input);
/// The reverse of that for a result.
Tensor groups_as_samples(const Tensor& result, int64_t size);

/// Whether each patch of the input meets enough filters to repay its copy.
bool suits_patches(const ConvolutionGeometry& geometry, const Dims& weight);
/// From the input and the output's gradient, by one matrix product for each sample.
TensorList weight_gradients_from_patches(const ConvolutionGeometry& geometry, const Batch& batch,
                                         bool with_bias);

}  // namespace plait
