#include "core/memory.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "core/copy.h"
#include "core/shared_memory.h"

namespace plait {
namespace {

TensorView bytes_of(const Allocation& allocation, size_t first, size_t end) {
  const Layout layout{static_cast<int64_t>(end - first), 1, static_cast<int64_t>(first)};
  return {allocation.buffer, DType::UInt8, layout};
}

}  // namespace

Memory::Memory(size_t bytes, Device device, Backing backing)
    : allocation_(backing == Backing::Memory ? backend_of(device).allocate(bytes) : Allocation()),
      bytes_(bytes),
      device_(device),
      owner_(backing == Backing::Memory ? Owner::Self : Owner::Nobody),
      metered_(backing == Backing::Deferred ? MemoryMeter::Share() : MemoryMeter::Share(bytes)) {}

Memory Memory::borrowed(void* data, size_t bytes, std::function<void()> release, Device device) {
  Memory memory(Owner::Lender, data, bytes, device);
  memory.release_ = std::move(release);
  return memory;
}

Memory Memory::shared(std::shared_ptr<SharedMemory> mapping) {
  Memory memory(Owner::Lender, mapping->data(), mapping->bytes(), Device());
  memory.mapping_ = std::move(mapping);
  return memory;
}

Memory Memory::absent(size_t bytes, Device device) {
  return {Owner::Nobody, nullptr, bytes, device};
}

Memory::Memory(Memory&& other) noexcept
    : allocation_(other.allocation_),
      bytes_(other.bytes_),
      device_(other.device_),
      owner_(std::exchange(other.owner_, Owner::Nobody)),
      release_(std::exchange(other.release_, nullptr)),
      mapping_(std::move(other.mapping_)),
      metered_(std::move(other.metered_)) {}

Memory::~Memory() {
  if (release_) release_();
  if (owner_ == Owner::Self) backend_of(device_).deallocate(allocation_);
}

void Memory::take(Memory other) {
  allocation_ = other.allocation_;
  owner_ = std::exchange(other.owner_, Owner::Nobody);
  metered_.swap(other.metered_);
}

void Memory::retire(const Allocation& old, bool keep_old) {
  if (!keep_old) return backend_of(device_).deallocate(old);
  release_ = [old, device = device_, earlier = std::move(release_)] {
    if (earlier) earlier();
    backend_of(device).deallocate(old);
  };
}

void Memory::share(bool keep_old) {
  if (mapping_) return;
  mapping_ = std::make_shared<SharedMemory>(bytes_);
  if (bytes_ > 0) std::memcpy(mapping_->data(), data(), bytes_);
  const Allocation old = std::exchange(allocation_, {mapping_->data(), bytes_});
  if (std::exchange(owner_, Owner::Lender) == Owner::Self) retire(old, keep_old);
}

void Memory::grow(size_t bytes, bool keep_old) {
  Backend& backend = backend_of(device_);
  if (bytes > allocation_.bytes) {
    // Doubling bounds the sum of the memory that is kept.
    const bool keeps_more = keep_old && release_;
    const Allocation larger = backend.allocate(keeps_more ? std::max(bytes, 2 * bytes_) : bytes);
    if (bytes_ > 0) {
      copy_elements(backend, bytes_of(larger, 0, bytes_), bytes_of(allocation_, 0, bytes_));
    }
    retire(std::exchange(allocation_, larger), keep_old);
  }
  const ProgramInput zero{nullptr, 0};
  const TensorView gained = bytes_of(allocation_, bytes_, bytes);
  backend.run({identity_program(), DType::Int32, gained.shape, {&zero, 1}, {&gained, 1}});
  metered_.add(static_cast<int64_t>(bytes - bytes_));
  bytes_ = bytes;
}

}  // namespace plait
