#pragma once

#include "plait/tensor.h"

namespace plait {

/// `einsum("ikf,kjf->ijf")` of two tensors of one complex dtype, as in a convolution by spectra.
/// `matmul` would need `f` first, and transposing takes longer than multiplying small matrices.
Tensor spectral_product(const Tensor& a, const Tensor& b);

}  // namespace plait
