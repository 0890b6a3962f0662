#include "core/packed_array.h"

#include <utility>

#include "core/copy.h"

namespace plait {

bool PackedArray::packs_channels_of(const Layout& layout) const {
  return order_ == Order::ChannelsLast && layout.rank() > 2 && layout.shape[1] > 1 &&
         layout.strides[1] == shape_.positions;
}

bool PackedArray::is_whole(const Layout& layout, DType dtype) const {
  if (dtype != dtype_ || !layout.is_contiguous()) return false;
  return order_ == Order::Blocked ? layout.rank() <= 4 && ImageShape::lifted(layout.shape) == shape_
                                  : layout.rank() > 2 && ImageShape::of(layout.shape) == shape_;
}

std::optional<TensorView> PackedArray::view_channels_last(const Layout& layout, DType dtype,
                                                          Access access, MemoryHold& hold) {
  if (dtype != dtype_ || order_ != Order::ChannelsLast) return std::nullopt;
  const std::optional<Layout> physical =
      layout.numel() == 0 ? layout : channels_last_layout(layout, shape_);
  const std::lock_guard lock(mutex_);
  // Packing again for a part would make a loop over the parts quadratic.
  if (!physical || is_pinned_ || !(packed_ || is_whole(layout, dtype))) return std::nullopt;
  std::shared_ptr<Memory> memory = use_packed(access);
  void* const data = memory->data();
  hold = std::move(memory);
  return TensorView(data, dtype, *physical);
}

TensorView PackedArray::view_blocked(const Layout& layout, Access access, MemoryHold& hold) {
  const std::lock_guard lock(mutex_);
  std::shared_ptr<Memory> memory = use_packed(access);
  TensorView view(memory->data(), dtype_, {layout.shape, layout.strides});
  view.blocked = true;
  hold = std::move(memory);
  return view;
}

std::shared_ptr<Memory> PackedArray::row_major(Access access) {
  const std::lock_guard lock(mutex_);
  return use_row_major(access);
}

Memory& PackedArray::pin() {
  const std::lock_guard lock(mutex_);
  Memory& memory = *use_row_major(Access::Write);
  is_pinned_ = true;
  return memory;
}

void PackedArray::pack() {
  const std::lock_guard lock(mutex_);
  if (!is_pinned_) use_packed(Access::Write);
}

std::shared_ptr<Memory> PackedArray::use_packed(Access access) {
  std::shared_ptr<Memory> memory = packed_;
  if (!memory) {
    const int64_t elements =
        order_ == Order::Blocked ? shape_.blocked_elements() : shape_.dims().product();
    memory = std::make_shared<Memory>(elements * itemsize(dtype_), device_);
    if (row_major_) {
      copy_elements(backend_of(device_), packed_view(*memory), row_major_view(*row_major_));
    }
    // Others may write to a pinned copy unseen, so no packed one could be kept up to date.
    if (!is_pinned_) packed_ = memory;
  }
  if (access == Access::Write && !is_pinned_) row_major_.reset();
  return memory;
}

const std::shared_ptr<Memory>& PackedArray::use_row_major(Access access) {
  if (!row_major_) {
    auto memory = std::make_shared<Memory>(shape_.dims().product() * itemsize(dtype_), device_);
    if (packed_) copy_elements(backend_of(device_), row_major_view(*memory), packed_view(*packed_));
    row_major_ = std::move(memory);
  }
  if (access == Access::Write) packed_.reset();
  return row_major_;
}

TensorView PackedArray::packed_view(const Memory& memory) const {
  TensorView view(memory.data(), dtype_, Layout::channels_last(image_dims()));
  view.blocked = order_ == Order::Blocked;
  return view;
}

TensorView PackedArray::row_major_view(const Memory& memory) const {
  return {memory.data(), dtype_, Layout::contiguous(image_dims())};
}

}  // namespace plait
