#include "core/storage.h"

#include <algorithm>
#include <cstring>
#include <mutex>
#include <utility>

#include "core/check.h"
#include "core/copy.h"
#include "core/shared_memory.h"

namespace plait {
namespace {

thread_local const std::shared_ptr<MemoryMeter::Count>* active_count = nullptr;

/// Frees memory that a storage has left, now or else as a part of its `release`.
void retire(const Allocation& old, Device device, bool later, std::function<void()>& release) {
  if (!later) return backend_of(device).deallocate(old);
  release = [old, device, earlier = std::move(release)] {
    if (earlier) earlier();
    backend_of(device).deallocate(old);
  };
}

}  // namespace

MemoryMeter::MemoryMeter()
    : count_(std::make_shared<Count>()), previous_(std::exchange(active_count, &count_)) {}

MemoryMeter::~MemoryMeter() { active_count = previous_; }

/// The two copies of a packed array. At first there is neither. Hold `mutex` to use them.
struct Storage::Packed {
  Packed(ImageShape sizes, DType type, Device where, bool in_blocks)
      : shape(sizes), dtype(type), device(where), blocked(in_blocks) {}

  TensorView packed_view(const Storage& memory) const {
    TensorView view(memory.allocation_.buffer, dtype, Layout::channels_last(image_dims()));
    view.blocked = blocked;
    return view;
  }
  TensorView row_major_view(const Storage& memory) const {
    return {memory.allocation_.buffer, dtype, Layout::contiguous(image_dims())};
  }

  std::shared_ptr<Storage> use_packed(Access access) {
    std::shared_ptr<Storage> memory = packed;
    if (!memory) {
      memory = allocate(blocked ? shape.blocked_elements() : shape.dims().product());
      if (row_major) copy(packed_view(*memory), row_major_view(*row_major));
      if (!is_pinned) packed = memory;
    }
    if (access == Access::Write) row_major.reset();
    return memory;
  }

  std::shared_ptr<Storage> use_row_major(Access access) {
    if (!row_major) {
      std::shared_ptr<Storage> memory = allocate(shape.dims().product());
      if (packed) copy(row_major_view(*memory), packed_view(*packed));
      row_major = std::move(memory);
    }
    if (access == Access::Write) packed.reset();
    return row_major;
  }

  const ImageShape shape;
  const DType dtype;
  const Device device;
  const bool blocked;
  std::mutex mutex;
  std::shared_ptr<Storage> packed;
  std::shared_ptr<Storage> row_major;
  /// The row-major copy's address has been handed out, so no packed one can be kept up to date.
  std::atomic<bool> is_pinned = false;

 private:
  Dims image_dims() const { return {shape.batch, shape.channels, shape.positions, 1}; }
  std::shared_ptr<Storage> allocate(int64_t elements) const {
    return std::make_shared<Storage>(elements * itemsize(dtype), device);
  }
  void copy(const TensorView& destination, const TensorView& source) const {
    copy_elements(backend_of(device), destination, source);
  }
};

Storage::Storage(size_t bytes, Device device, Backing backing)
    : bytes_(bytes), device_(device), backing_(backing) {
  if (!is_placeholder()) allocation_ = backend_of(device).allocate(bytes);
  meter();
}

Storage::Storage(ImageShape shape, DType dtype, Device device, Backing backing)
    : bytes_(shape.dims().product() * itemsize(dtype)),
      device_(device),
      backing_(backing),
      is_packed_(true),
      packed_(std::make_unique<Packed>(shape, dtype, device, false)) {
  if (is_placeholder()) {
    meter();
  } else {
    packed_->use_packed(Access::Write);
  }
}

Storage::Storage(Format format, const Dims& shape, DType dtype, Device device, Backing backing)
    : bytes_(shape.product() * itemsize(dtype)),
      device_(device),
      backing_(backing),
      format_(format) {
  const bool blocked = format == Format::NC1HWC0;
  if (blocked || (format == Format::NHWC && shape.rank() > 2)) {
    packed_ = std::make_unique<Packed>(blocked ? ImageShape::lifted(shape) : ImageShape::of(shape),
                                       dtype, device, blocked);
    is_packed_ = true;
  } else if (!is_placeholder()) {
    allocation_ = backend_of(device).allocate(bytes_);
  }
  if (is_placeholder() || !is_packed()) meter();
}

Storage::Storage(void* data, size_t bytes, std::function<void()> release, Device device)
    : allocation_{data, bytes},
      bytes_(bytes),
      device_(device),
      is_borrowed_(true),
      release_(std::move(release)) {}

Storage::Storage(std::shared_ptr<SharedMemory> memory, size_t bytes)
    : allocation_{memory->data(), bytes},
      bytes_(bytes),
      is_borrowed_(true),
      shared_(std::move(memory)) {}

Storage::Storage(std::shared_ptr<const SplitArray> array, size_t bytes,
                 std::shared_ptr<Storage> tile)
    : bytes_(bytes),
      device_(tile->device()),
      backing_(Backing::Placeholder),
      split_(std::move(array)),
      tile_(std::move(tile)) {}

void Storage::meter() {
  if (active_count == nullptr) return;
  count_ = *active_count;
  count_->peak = std::max(count_->peak, count_->bytes += static_cast<int64_t>(bytes_));
}

Storage::~Storage() {
  if (count_) count_->bytes -= static_cast<int64_t>(bytes_);
  if (release_) release_();
  if (!is_borrowed_ && !is_packed() && !is_placeholder())
    backend_of(device_).deallocate(allocation_);
}

void Storage::check_backed() const {
  PLAIT_CHECK(refusal_ == nullptr, "{}", refusal_);
  PLAIT_CHECK(!split_,
              "expected a tensor with all its values here, but got one that is split over ranks; "
              "use mesh.gather() for the whole, or mesh.tile() for this rank's part");
  PLAIT_CHECK(!is_placeholder(),
              "expected a tensor with values, but got one that was kept from plait.trace, which "
              "computes none");
}

bool Storage::packs_channels_of(const Layout& layout) const {
  return is_packed() && !packed_->blocked && layout.rank() > 2 && layout.shape[1] > 1 &&
         layout.strides[1] == packed_->shape.positions;
}

bool Storage::is_whole(const Layout& layout, DType dtype) const {
  if (!layout.is_contiguous() || static_cast<size_t>(layout.numel() * itemsize(dtype)) != bytes_) {
    return false;
  }
  if (!is_packed()) return true;
  if (dtype != packed_->dtype) return false;
  if (packed_->blocked) {
    return layout.rank() <= 4 && ImageShape::lifted(layout.shape) == packed_->shape;
  }
  return layout.rank() > 2 && ImageShape::of(layout.shape) == packed_->shape;
}

bool Storage::is_blocked(const Layout& layout, DType dtype, Access access) const {
  return format_ == Format::NC1HWC0 && is_whole(layout, dtype) &&
         (access == Access::Read || !packed_->is_pinned);
}

void* Storage::plain_buffer() {
  check_backed();
  if (!is_packed()) return allocation_.buffer;
  const std::lock_guard lock(packed_->mutex);
  if (!is_packed()) return allocation_.buffer;
  const std::shared_ptr<Storage> memory = packed_->use_row_major(Access::Write);
  packed_->is_pinned = true;
  if (format_) return memory->allocation_.buffer;
  std::swap(allocation_, memory->allocation_);
  is_packed_.store(false, std::memory_order_release);
  return allocation_.buffer;
}

TensorView Storage::resolve(const Layout& layout, DType dtype, std::shared_ptr<Storage>& owner,
                            Access access) {
  check_backed();
  if (!is_packed()) return {allocation_.buffer, dtype, layout};
  std::optional<Layout> physical;
  if (dtype == packed_->dtype && !packed_->blocked) {
    physical = layout.numel() == 0 ? layout : channels_last_layout(layout, packed_->shape);
  }
  {
    const std::lock_guard lock(packed_->mutex);
    // Packing again for a part would make a loop over the parts quadratic.
    if (physical && !packed_->is_pinned && (packed_->packed || is_whole(layout, dtype))) {
      owner = packed_->use_packed(access);
      return {owner->allocation_.buffer, dtype, *physical};
    }
    if (format_) {
      owner = packed_->use_row_major(access);
      return {owner->allocation_.buffer, dtype, layout};
    }
  }
  return {plain_buffer(), dtype, layout};
}

TensorView Storage::resolve_blocked(const Layout& layout, Access access,
                                    std::shared_ptr<Storage>& owner) {
  check_backed();
  const std::lock_guard lock(packed_->mutex);
  owner = packed_->use_packed(access);
  TensorView view(owner->allocation_.buffer, packed_->dtype, {layout.shape, layout.strides});
  view.blocked = true;
  return view;
}

void* Storage::row_major_buffer() {
  if (!format_ || !is_packed()) return plain_buffer();
  const std::lock_guard lock(packed_->mutex);
  return packed_->use_row_major(Access::Write)->allocation_.buffer;
}

void Storage::drop_row_major_copy() {
  if (!format_ || !is_packed() || packed_->is_pinned || is_placeholder()) return;
  const std::lock_guard lock(packed_->mutex);
  packed_->use_packed(Access::Write);
}

void Storage::share(bool keep_old) {
  if (shared_) return;
  keep_old = keep_old || is_exposed_.load(std::memory_order_relaxed);
  const void* values = plain_buffer();
  if (is_packed()) {
    packed_->row_major->share(keep_old);
    shared_ = packed_->row_major->shared_;
    expose();
    return;
  }
  shared_ = std::make_shared<SharedMemory>(bytes_);
  if (bytes_ > 0) std::memcpy(shared_->data(), values, bytes_);
  const Allocation old = std::exchange(allocation_, {shared_->data(), bytes_});
  is_read_only_ = false;
  if (!std::exchange(is_borrowed_, true)) retire(old, device_, keep_old, release_);
}

void Storage::grow(size_t bytes, bool keep_old) {
  check_backed();
  Backend& backend = backend_of(device_);
  keep_old = keep_old || is_exposed_.load(std::memory_order_relaxed);
  const auto bytes_of = [](void* memory, size_t first, size_t end) {
    const Layout layout{static_cast<int64_t>(end - first), 1, static_cast<int64_t>(first)};
    return TensorView(memory, DType::UInt8, layout);
  };
  void* const values = plain_buffer();
  if (is_packed() || bytes > allocation_.bytes) {
    // Doubling bounds the sum of the memory that is kept.
    const bool keeps_more = keep_old && release_;
    const Allocation larger = backend.allocate(keeps_more ? std::max(bytes, 2 * bytes_) : bytes);
    if (bytes_ > 0) {
      copy_elements(backend, bytes_of(larger.buffer, 0, bytes_), bytes_of(values, 0, bytes_));
    }
    const Allocation old = std::exchange(allocation_, larger);
    if (is_packed()) {
      // Kernels hold this copy themselves.
      const std::lock_guard lock(packed_->mutex);
      if (!keep_old) packed_->row_major.reset();
      is_packed_.store(false, std::memory_order_release);
    } else {
      retire(old, device_, keep_old, release_);
    }
  }
  const ProgramInput zero{nullptr, 0};
  const TensorView gained = bytes_of(allocation_.buffer, bytes_, bytes);
  backend.run({identity_program(), DType::Int32, gained.shape, {&zero, 1}, {&gained, 1}});
  if (count_) count_->bytes += static_cast<int64_t>(bytes - bytes_);
  bytes_ = bytes;
  format_.reset();
}

}  // namespace plait
