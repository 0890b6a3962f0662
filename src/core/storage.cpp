#include "core/storage.h"

#include "core/arrival.h"
#include "core/check.h"
#include "core/deferral.h"

namespace plait {

std::shared_ptr<Storage> Storage::packed(PackedArray::Order order, ImageShape shape, DType dtype,
                                         Device device, Backing backing) {
  const size_t bytes = shape.dims().product() * itemsize(dtype);
  const bool is_placeholder = backing == Backing::Placeholder;
  auto storage = std::make_shared<Storage>(is_placeholder ? Memory(bytes, device, backing)
                                                          : Memory::absent(bytes, device));
  storage->packed_ = std::make_unique<PackedArray>(order, shape, dtype, device);
  storage->is_placeholder_ = is_placeholder;
  storage->awaits_memory_ = backing == Backing::Deferred;
  storage->is_packed_ = true;
  return storage;
}

std::shared_ptr<Storage> Storage::channels_last(const Dims& shape, DType dtype, Device device,
                                                Backing backing) {
  std::shared_ptr<Storage> storage =
      packed(PackedArray::Order::ChannelsLast, ImageShape::of(shape), dtype, device, backing);
  if (backing == Backing::Memory) storage->packed_->pack();
  return storage;
}

std::shared_ptr<Storage> Storage::in_format(Format format, const Dims& shape, DType dtype,
                                            Device device, Backing backing) {
  using Order = PackedArray::Order;
  std::shared_ptr<Storage> storage;
  if (format == Format::NC1HWC0) {
    storage = packed(Order::Blocked, ImageShape::lifted(shape), dtype, device, backing);
  } else if (format == Format::NHWC && shape.rank() > 2) {
    storage = packed(Order::ChannelsLast, ImageShape::of(shape), dtype, device, backing);
  } else {
    storage = std::make_shared<Storage>(shape.product() * itemsize(dtype), device, backing);
  }
  storage->format_ = format;
  return storage;
}

bool Storage::is_whole(const Layout& layout, DType dtype) const {
  if (is_packed()) return packed_->is_whole(layout, dtype);
  return layout.is_contiguous() && static_cast<size_t>(layout.numel() * itemsize(dtype)) == bytes();
}

bool Storage::is_blocked(const Layout& layout, DType dtype, Access access) const {
  return format_ == Format::NC1HWC0 && is_whole(layout, dtype) &&
         (access == Access::Read || !packed_->is_pinned());
}

void Storage::drop_row_major_copy() {
  if (format_ && is_packed() && !is_placeholder_) packed_->pack();
}

void Storage::run_pending_for(Access access) {
  await_arrival(*this);
  deferrer->settle(*this, access);
}

void Storage::adopt(Memory values, bool are_packed) {
  if (are_packed) {
    packed_->adopt(std::move(values));
  } else {
    memory_.take(std::move(values));
    is_packed_.store(false, std::memory_order_release);
  }
  awaits_memory_ = false;
}

void Storage::await_values(Access access) {
  settle(access);
  PLAIT_CHECK(!awaits_memory_,
              "expected a tensor with values, but got one that was never computed, because a "
              "deferred op that it depends on has failed");
  PLAIT_CHECK(!stand_in_, "{}", stand_in_->refusal());
  PLAIT_CHECK(!is_placeholder_,
              "expected a tensor with values, but got one that was kept from plait.trace, which "
              "computes none");
}

Memory& Storage::plain_memory(Access access) {
  if (has_pending_use() || awaits_memory_ || stand_in_ || is_placeholder_) await_values(access);
  if (is_packed()) {
    current_.store(&packed_->pin(), std::memory_order_release);
    if (!format_) is_packed_.store(false, std::memory_order_release);
  }
  return *current_.load(std::memory_order_acquire);
}

void* Storage::row_major_buffer() {
  await_values(Access::Write);
  return format_ && is_packed() ? packed_->row_major(Access::Write)->data() : plain_buffer();
}

TensorView Storage::resolve(const Layout& layout, DType dtype, MemoryHold& hold, Access access) {
  await_values(access);
  if (is_packed()) {
    if (auto view = packed_->view_channels_last(layout, dtype, access, hold)) return *view;
    if (format_) {
      const std::shared_ptr<Memory> copy = packed_->row_major(access);
      hold = copy;
      return {copy->data(), dtype, layout};
    }
  }
  return {buffer_for(access), dtype, layout};
}

TensorView Storage::resolve_blocked(const Layout& layout, Access access, MemoryHold& hold) {
  await_values(access);
  return packed_->view_blocked(layout, access, hold);
}

void Storage::share(bool keep_old) {
  if (shared_memory()) return;
  plain_memory().share(keep_old || is_exposed());
  is_read_only_ = false;
}

void Storage::grow(size_t bytes, bool keep_old) {
  plain_memory().grow(bytes, keep_old || is_exposed());
  is_packed_.store(false, std::memory_order_release);
  format_.reset();
}

}  // namespace plait
