#pragma once

#include <cstdint>
#include <optional>

#include "plait/tensor.h"

namespace plait {

/// exp(input), scaled to sum to 1 along `dim`. With `dtype`, the input is cast to it first.
Tensor softmax(const Tensor& input, int64_t dim, std::optional<DType> dtype = {});

/// The logarithm of `softmax`, accurate also where that would round to zero.
Tensor log_softmax(const Tensor& input, int64_t dim, std::optional<DType> dtype = {});

}  // namespace plait
