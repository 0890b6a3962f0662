#pragma once

#include <cstdint>
#include <optional>

#include "plait/ops/reduction.h"
#include "plait/schema.h"
#include "plait/tensor.h"

// Element i of a result combines elements 0 to i along `dim`.

namespace plait {

/// The running sum. Integers and bools give int64. With `dtype`, the input is cast to it first.
PLAIT_OP(function, method, in_place, deciding_out, autocast(Float32OnAccelerators),
         "cumsum(input, dim, *, dtype=None)")
Tensor cumsum(const Tensor& input, int64_t dim, std::optional<DType> dtype = {});

/// The running product.
PLAIT_OP(function, method, in_place, deciding_out, autocast(Float32OnAccelerators),
         "cumprod(input, dim, *, dtype=None)")
Tensor cumprod(const Tensor& input, int64_t dim, std::optional<DType> dtype = {});

/// log(cumsum(exp(input))), without overflow.
PLAIT_OP(function, method, out)
Tensor logcumsumexp(const Tensor& input, int64_t dim);

/// The largest value so far and its last position. NaN wins.
PLAIT_OP(function, method, out)
ValuesAndIndices cummax(const Tensor& input, int64_t dim);

/// The smallest value so far and its last position. NaN wins.
PLAIT_OP(function, method, out)
ValuesAndIndices cummin(const Tensor& input, int64_t dim);

}  // namespace plait
