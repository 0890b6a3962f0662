#pragma once

#include <cstdint>
#include <string_view>

#include "core/layout.h"
#include "plait/tensor.h"

// The handling of `dim` and `keepdim` that all reductions share.

namespace plait {

/// All dimensions if `dims` is empty.
DimSet reduced_dims(std::string_view op, const Tensor& input, const Dims& dims);

/// How many elements go into each result.
int64_t reduced_count(const Dims& shape, DimSet dims);

/// For reductions that have no value over nothing. `over_all` picks PyTorch's exception type.
void check_not_empty(std::string_view op, const Tensor& input, DimSet dims, bool over_all);

/// Drops the reduced dimensions of a fresh result, unless `keepdim`.
Tensor drop_reduced(const Tensor& result, DimSet dims, bool keepdim);

}  // namespace plait
