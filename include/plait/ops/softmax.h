#pragma once

#include <cstdint>
#include <optional>

#include "plait/schema.h"
#include "plait/tensor.h"

namespace plait {

/// exp(input), scaled to sum to 1 along `dim`. With `dtype`, the input is cast to it first.
PLAIT_OP(function, method, out, autocast(Float32OnAccelerators))
Tensor softmax(const Tensor& input, int64_t dim, std::optional<DType> dtype = {});

/// The logarithm of `softmax`, accurate also where that would round to zero.
PLAIT_OP(function, method, out, autocast(Float32OnAccelerators))
Tensor log_softmax(const Tensor& input, int64_t dim, std::optional<DType> dtype = {});

/// The softmax of -input.
PLAIT_OP(internal)
Tensor softmin(const Tensor& input, int64_t dim, std::optional<DType> dtype = {});

}  // namespace plait
