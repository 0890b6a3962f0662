#pragma once

#include <cstdint>
#include <optional>

#include "core/backend.h"
#include "core/tensor_view.h"

// Other orders for an image's channels: last, or in blocks as in NC1HWC0.

namespace plait {

inline constexpr int64_t kChannelBlock = 16;

/// An (N, C, ...) array. `positions` is the product of the sizes after the channels.
struct ImageShape {
  int64_t batch = 0;
  int64_t channels = 0;
  int64_t positions = 0;

  /// For a shape of rank 2 or more.
  static ImageShape of(const Dims& shape);
  /// For NC1HWC0, where a shape of rank 3 or less starts with the channels.
  static ImageShape lifted(const Dims& shape);

  Dims dims() const { return {batch, channels, positions}; }
  /// With the channels that pad the last block.
  int64_t blocked_elements() const {
    return batch * ceil_div(channels, kChannelBlock) * kChannelBlock * positions;
  }

  friend bool operator==(const ImageShape&, const ImageShape&) = default;
};

/// Where the elements of `layout` lie if the row-major array `shape` is stored channels-last, if
/// strides can express that.
std::optional<Layout> channels_last_layout(const Layout& layout, const ImageShape& shape);

/// All the memory of a blocked view, padding included, as one row.
TensorView flat_memory(const TensorView& blocked);

/// `copy_elements` where one view or both are blocked. They have one shape, and one that is not
/// blocked is contiguous or channels-last.
void copy_blocked(Backend& backend, const TensorView& destination, const TensorView& source);

void clear_padding(Backend& backend, const TensorView& blocked);

}  // namespace plait
