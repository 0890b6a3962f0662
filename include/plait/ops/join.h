#pragma once

#include <cstdint>
#include <vector>

#include "plait/tensor.h"

namespace plait {

/// Joins tensors along an existing dimension.
Tensor cat(const std::vector<Tensor>& tensors, int64_t dim = 0);

/// Joins tensors of one shape along a new dimension.
Tensor stack(const std::vector<Tensor>& tensors, int64_t dim = 0);

}  // namespace plait
