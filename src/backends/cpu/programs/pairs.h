#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>

#include "backends/cpu/programs/block.h"
#include "core/pairs.h"
#include "core/tensor_view.h"

// Complex tensors reach the CPU as pairs of real numbers, or as every other number of an array.
// These make moving them as fast as moving any others.

namespace plait::cpu {

/// For code that only moves elements: each pair of a float32 view as one float64, if it lies so.
inline std::optional<TensorView> with_joined_pairs(const TensorView& view) {
  if (view.dtype != DType::Float32 || !is_paired(view) ||
      reinterpret_cast<uintptr_t>(view.buffer) % sizeof(double) != 0) {
    return std::nullopt;
  }
  return TensorView(view.buffer, DType::Float64, unpaired(view));
}

/// Whether two blocks of a floating-point `compute` are the parts of pairs that lie side by side.
inline bool are_paired(const Block& first, const Block& second, DType compute) {
  const int64_t bytes = itemsize(compute);
  return first.dtype == compute && second.dtype == compute && is_floating_point(compute) &&
         second.data == first.data + bytes && first.row_stride == second.row_stride &&
         first.column_stride == 2 * bytes && second.column_stride == 2 * bytes;
}

/// Stores two dense tiles in `first` and the block that is paired with it.
void store_pairs(const Block& first, const std::byte* firsts, const std::byte* seconds,
                 Extent extent);

// These copy some of the first of `count` elements, of 4 or 8 bytes, and return how many.

/// From every other element to adjacent ones.
int64_t gather_alternate(std::byte* to, const std::byte* from, int64_t count, int64_t bytes);
/// The reverse. It does not touch the elements in between.
int64_t scatter_alternate(std::byte* to, const std::byte* from, int64_t count, int64_t bytes);

}  // namespace plait::cpu
