#pragma once

#include "ops/attributes/fourier.h"
#include "plait/tensor.h"

namespace plait {

/// The one op beneath all Fourier transforms, on real tensors. Its arguments have been checked.
Tensor apply_fourier(FourierAttributes attributes, const Tensor& input);

}  // namespace plait
