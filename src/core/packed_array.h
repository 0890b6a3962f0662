#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>

#include "core/blocked.h"
#include "core/memory.h"
#include "core/tensor_view.h"

namespace plait {

enum class Access : uint8_t { Read, Write };

/// Keeps the memory beneath a view alive, since another thread may drop that copy meanwhile.
using MemoryHold = std::shared_ptr<const void>;

/// An (N, C, ...) array that lies channels-last or in NC1HWC0, while its tensors keep the row-major
/// strides that PyTorch would give them. What those cannot express gets a row-major copy beside the
/// packed one. A write drops the other copy, which is made again when it is needed. At first there
/// is neither. Any thread may use it.
class PackedArray {
 public:
  enum class Order : uint8_t { ChannelsLast, Blocked };

  PackedArray(Order order, ImageShape shape, DType dtype, Device device)
      : order_(order), shape_(shape), dtype_(dtype), device_(device) {}

  Order order() const { return order_; }
  const ImageShape& shape() const { return shape_; }
  DType dtype() const { return dtype_; }
  /// Whether it is channels-last, and dimension 1 of `layout` runs over its channels.
  bool packs_channels_of(const Layout& layout) const;
  /// Whether `layout` is this very array.
  bool is_whole(const Layout& layout, DType dtype) const;
  bool is_pinned() const { return is_pinned_; }

  /// The elements of `layout` in the channels-last copy, if strides can express that and it pays.
  std::optional<TensorView> view_channels_last(const Layout& layout, DType dtype, Access access,
                                               MemoryHold& hold);
  /// For the whole of a blocked array. A pinned one may only be read so.
  TensorView view_blocked(const Layout& layout, Access access, MemoryHold& hold);
  std::shared_ptr<Memory> row_major(Access access);

  /// Makes the row-major copy the only one for good, so that its address can be handed out.
  Memory& pin();
  /// Leaves only the packed copy, unless it is pinned.
  void pack();
  /// Gives it its first copy, the packed one.
  void adopt(Memory packed) { packed_ = std::make_shared<Memory>(std::move(packed)); }

 private:
  std::shared_ptr<Memory> use_packed(Access access);
  const std::shared_ptr<Memory>& use_row_major(Access access);
  TensorView packed_view(const Memory& memory) const;
  TensorView row_major_view(const Memory& memory) const;
  Dims image_dims() const { return {shape_.batch, shape_.channels, shape_.positions, 1}; }

  const Order order_;
  const ImageShape shape_;
  const DType dtype_;
  const Device device_;
  std::atomic<bool> is_pinned_ = false;
  /// Guards the two copies.
  std::mutex mutex_;
  std::shared_ptr<Memory> packed_;
  std::shared_ptr<Memory> row_major_;
};

}  // namespace plait
