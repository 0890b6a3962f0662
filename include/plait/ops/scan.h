#pragma once

#include <cstdint>
#include <optional>

#include "plait/ops/reduction.h"
#include "plait/tensor.h"

// Element i of a result combines elements 0 to i along `dim`.

namespace plait {

/// Integers and bools give int64. With `dtype`, the input is cast to it first.
Tensor cumsum(const Tensor& input, int64_t dim, std::optional<DType> dtype = {});
Tensor cumprod(const Tensor& input, int64_t dim, std::optional<DType> dtype = {});

/// log(cumsum(exp(input))), without overflow.
Tensor logcumsumexp(const Tensor& input, int64_t dim);

/// The largest value so far and its last position. NaN wins.
ValuesAndIndices cummax(const Tensor& input, int64_t dim);
ValuesAndIndices cummin(const Tensor& input, int64_t dim);

}  // namespace plait
