#include "core/storage.h"

#include <mutex>
#include <utility>

#include "core/copy.h"

namespace plait {

struct Storage::Packed {
  PackedShape shape;
  DType dtype = DType::Float32;
  /// Guards `memory`, which is null once the storage is unpacked.
  std::mutex mutex;
  std::shared_ptr<Storage> memory;
};

namespace {

/// A distance in the row-major array, split over its three axes.
struct Step {
  int64_t sample;
  int64_t channel;
  int64_t position;
};

Step split(int64_t distance, const Storage::PackedShape& shape) {
  const int64_t planes = distance / shape.positions;
  return {planes / shape.channels, planes % shape.channels, distance % shape.positions};
}

int64_t physical_distance(const Step& step, const Storage::PackedShape& shape) {
  return (step.sample * shape.positions + step.position) * shape.channels + step.channel;
}

/// The physical place is linear in the indices as long as no axis carries into the next.
std::optional<Layout> physical_layout(const Layout& layout, const Storage::PackedShape& shape) {
  Layout physical = layout;
  Step last = split(layout.offset, shape);
  physical.offset = physical_distance(last, shape);
  for (size_t d = 0; d < layout.shape.size(); ++d) {
    const Step step = split(layout.strides[d], shape);
    physical.strides[d] = physical_distance(step, shape);
    last.channel += step.channel * (layout.shape[d] - 1);
    last.position += step.position * (layout.shape[d] - 1);
  }
  if (last.channel >= shape.channels || last.position >= shape.positions) return std::nullopt;
  return physical;
}

}  // namespace

Storage::Storage(size_t bytes, Device device)
    : allocation_(backend_of(device).allocate(bytes, device)), bytes_(bytes), device_(device) {}

Storage::Storage(PackedShape shape, DType dtype, Device device)
    : bytes_(shape.batch * shape.channels * shape.positions * itemsize(dtype)),
      device_(device),
      is_packed_(true),
      packed_(std::make_unique<Packed>()) {
  packed_->shape = shape;
  packed_->dtype = dtype;
  packed_->memory = std::make_shared<Storage>(bytes_, device);
}

Storage::Storage(void* data, size_t bytes, std::function<void()> release)
    : allocation_{data, bytes}, bytes_(bytes), is_borrowed_(true), release_(std::move(release)) {}

Storage::~Storage() {
  if (release_) release_();
  if (!is_borrowed_ && !is_packed()) backend_of(device_).deallocate(allocation_);
}

bool Storage::packs_channels_of(const Layout& layout) const {
  return is_packed() && layout.rank() > 2 && layout.shape[1] > 1 &&
         layout.strides[1] == packed_->shape.positions;
}

void* Storage::plain_buffer() {
  if (!is_packed()) return allocation_.buffer;
  const std::lock_guard lock(packed_->mutex);
  if (packed_->memory) {
    const Dims shape = {packed_->shape.batch, packed_->shape.channels, packed_->shape.positions};
    Storage plain(bytes_, device_);
    copy_elements(
        backend_of(device_), {plain.allocation_.buffer, packed_->dtype, Layout::contiguous(shape)},
        {packed_->memory->allocation_.buffer, packed_->dtype, Layout::channels_last(shape)});
    std::swap(allocation_, plain.allocation_);
    packed_->memory.reset();
    is_packed_.store(false, std::memory_order_release);
  }
  return allocation_.buffer;
}

TensorView Storage::resolve(const Layout& layout, DType dtype, std::shared_ptr<Storage>& owner) {
  if (is_packed() && dtype == packed_->dtype) {
    std::optional<Layout> physical =
        layout.numel() == 0 ? layout : physical_layout(layout, packed_->shape);
    const std::lock_guard lock(packed_->mutex);
    if (physical && packed_->memory) {
      owner = packed_->memory;
      return {owner->allocation_.buffer, dtype, std::move(*physical)};
    }
  }
  return {plain_buffer(), dtype, layout};
}

}  // namespace plait
