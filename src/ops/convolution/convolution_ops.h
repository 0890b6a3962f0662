#pragma once

#include "ops/attributes/convolution.h"
#include "plait/tensor.h"

// The primitives beneath every convolution. The gradients of each are the other two. They trust
// their callers for shapes that agree with `geometry`, and for one dtype.

namespace plait {

Tensor convolution(const ConvolutionGeometry& geometry, const Tensor& input, const Tensor& weight,
                   const Tensor& bias = {});

Tensor convolution_data_gradient(const ConvolutionGeometry& geometry, const Tensor& grad_output,
                                 const Tensor& weight);

}  // namespace plait
