#pragma once

#include "ops/attributes/special_function.h"
#include "plait/tensor.h"

namespace plait {

/// For floating-point tensors of one shape and dtype. `y` is given where the function takes two.
Tensor special_function(SpecialFunction function, const Tensor& x, const Tensor& y = {});

}  // namespace plait
