#pragma once

#include <cstdint>

#include "core/tensor_view.h"
#include "ops/attributes/sort.h"

namespace plait::cpu {

/// Whether rows have at least as many elements as their dtype has values.
constexpr bool suits_counting_sort(DType dtype, int64_t length) {
  return itemsize(dtype) <= 2 && length >= int64_t{1} << (8 * itemsize(dtype));
}

/// Does what `attributes` asks for along the last dimension of contiguous tensors. It needs memory
/// for each value of the dtype, and none for each element.
void counting_sort(const SortAttributes& attributes, const TensorView& input,
                   const TensorView& values, const TensorView& positions);

}  // namespace plait::cpu
