#pragma once

#include <cstdint>
#include <vector>

#include "plait/schema.h"
#include "plait/tensor.h"

namespace plait {

/// Joins tensors along an existing dimension.
PLAIT_OP(function, out, alias(concat, concatenate))
Tensor cat(const std::vector<Tensor>& tensors, int64_t dim = 0);

/// Joins tensors of one shape along a new dimension.
PLAIT_OP(function, out)
Tensor stack(const std::vector<Tensor>& tensors, int64_t dim = 0);

}  // namespace plait
