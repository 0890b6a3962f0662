#pragma once

// Copies of a tensor in which a part is replaced, for code that must not write in place.

#include <cstdint>
#include <optional>

#include "plait/schema.h"
#include "plait/tensor.h"

namespace plait {

/// A copy of `input` in which `select(dim, index)` is `src`.
PLAIT_OP(function, method)
Tensor select_scatter(const Tensor& input, const Tensor& src, int64_t dim, int64_t index);

/// A copy of `input` in which the slice `start:end:step` of `dim` is `src`.
PLAIT_OP(function, method, out)
Tensor slice_scatter(const Tensor& input, const Tensor& src, int64_t dim = 0,
                     std::optional<int64_t> start = {}, std::optional<int64_t> end = {},
                     int64_t step = 1);

/// A copy of `input` in which `diagonal(offset, dim1, dim2)` is `src`.
PLAIT_OP(function, method)
Tensor diagonal_scatter(const Tensor& input, const Tensor& src, int64_t offset = 0,
                        int64_t dim1 = 0, int64_t dim2 = 1);

}  // namespace plait
