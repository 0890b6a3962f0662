#include "devices/pinned_pool.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "core/check.h"

namespace plait::devices {
namespace {

/// Whole pages, in four sizes for each doubling.
size_t block_size(size_t bytes) {
  const size_t unit = std::max<size_t>(4096, std::bit_floor(bytes) / 4);
  return (std::max<size_t>(bytes, 1) + unit - 1) / unit * unit;
}

}  // namespace

std::byte* PinnedPool::allocate(size_t bytes) {
  const size_t size = block_size(bytes);
  if (std::list<std::byte*>& idle = idle_[size]; !idle.empty()) {
    std::byte* oldest = idle.front();
    auto& copies = blocks_.at(oldest).copies;
    if (std::ranges::all_of(copies, [](const auto& copy) { return copy.second->is_done(); })) {
      copies.clear();
      idle.pop_front();
      return oldest;
    }
  }
  void* memory = accelerator_.allocate_pinned(size);
  if (memory == nullptr) {
    empty_cache();
    memory = accelerator_.allocate_pinned(size);
  }
  PLAIT_CHECK_AS(OutOfMemoryError, memory != nullptr,
                 "pin_memory: out of memory: cannot pin {} bytes", bytes);
  blocks_.emplace(static_cast<std::byte*>(memory), Block{size});
  return static_cast<std::byte*>(memory);
}

void PinnedPool::free(std::byte* block) { idle_[blocks_.at(block).bytes].push_back(block); }

bool PinnedPool::contains(const void* address) const {
  const auto block = blocks_.lower_bound(static_cast<const std::byte*>(address));
  return block != blocks_.end() && std::less<>()(address, block->first + block->second.bytes);
}

void PinnedPool::note_copy(const void* address, int stream, std::unique_ptr<plugin::Event> done) {
  blocks_.lower_bound(static_cast<const std::byte*>(address))->second.copies[stream] =
      std::move(done);
}

void PinnedPool::empty_cache() {
  for (auto& [size, idle] : idle_) {
    for (; !idle.empty(); idle.pop_front()) {
      for (const auto& [stream, copy] : blocks_.at(idle.front()).copies) copy->wait();
      accelerator_.free_pinned(idle.front());
      blocks_.erase(idle.front());
    }
  }
}

}  // namespace plait::devices
