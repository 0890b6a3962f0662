#include "backends/cpu/runtime/allocator.h"

#include <pthread.h>
#include <sanitizer/asan_interface.h>
#include <sys/mman.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <memory>

#include "backends/cpu/runtime/limits.h"
#include "core/check.h"

namespace plait::cpu {
namespace {

constexpr size_t kAlignment = 64;
constexpr size_t kSmallBytes = size_t{16} << 10;
constexpr size_t kHugePage = size_t{2} << 20;
/// Pages that are never touched cost nothing, and roomy segments let more blocks merge.
constexpr size_t kSegmentBytes = size_t{64} << 20;
constexpr size_t kRoomySegmentBytes = size_t{256} << 20;

constexpr size_t kMarginBytes = size_t{16} << 10;
/// NaN in every floating-point dtype.
constexpr uint8_t kPoison = 0xFF;

constexpr size_t round_up(size_t value, size_t unit) { return (value + unit - 1) / unit * unit; }

size_t distance_to_multiple(const void* address, size_t unit) {
  const auto value = reinterpret_cast<uintptr_t>(address);
  return round_up(value, unit) - value;
}

/// Null if the system refuses. A huge page must be aligned, so more is mapped and then trimmed.
std::byte* map_huge_pages(size_t bytes) {
  void* mapped =
      mmap(nullptr, bytes + kHugePage, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapped == MAP_FAILED) return nullptr;
  const size_t lead = distance_to_multiple(mapped, kHugePage);
  std::byte* start = static_cast<std::byte*>(mapped) + lead;
  if (lead > 0) munmap(mapped, lead);
  munmap(start + bytes, kHugePage - lead);
  madvise(start, bytes, MADV_HUGEPAGE);
  return start;
}

/// The addresses stay mapped, but the whole huge pages among them go back to the system.
void discard_pages(std::byte* address, size_t bytes) {
  const size_t lead = distance_to_multiple(address, kHugePage);
  if (bytes >= lead + kHugePage) {
    madvise(address + lead, (bytes - lead) / kHugePage * kHugePage, MADV_DONTNEED);
  }
}

[[noreturn]] void refuse(size_t bytes, int64_t in_use) {
  fail<OutOfMemoryError>(
      "out of memory: cannot allocate {} bytes ({:.4g} GiB) on the CPU, where plait "
      "already uses {:.4g} GiB",
      bytes, static_cast<double>(bytes) * 0x1p-30, static_cast<double>(in_use) * 0x1p-30);
}

}  // namespace

Allocator::Allocator() : cache_limit_(usable_memory_bytes() / 4) {
  // Otherwise a child could inherit the mutex from a thread that it does not have.
  const auto unlock = [] { allocator().mutex_.unlock(); };
  pthread_atfork([] { allocator().mutex_.lock(); }, unlock, unlock);
}

Allocation Allocator::allocate(size_t bytes) {
  if (bytes > static_cast<size_t>(PTRDIFF_MAX) - kSegmentBytes) refuse(bytes, allocated_);
  if (!poisons_.load(std::memory_order_relaxed)) return take(bytes);
  const Allocation allocation = take(bytes + kMarginBytes);
  std::memset(allocation.buffer, kPoison, allocation.bytes);
  const std::lock_guard lock(mutex_);
  with_margins_.insert(allocation.buffer);
  return allocation;
}

void Allocator::check_margin(const Allocation& allocation) {
  const std::lock_guard lock(mutex_);
  if (with_margins_.erase(allocation.buffer) == 0) return;
  const uint8_t* end = static_cast<const uint8_t*>(allocation.buffer) + allocation.bytes;
  if (std::count(end - kMarginBytes, end, kPoison) != kMarginBytes) ++overruns_;
}

void Allocator::set_poisoning(bool poisons) {
  const std::lock_guard lock(mutex_);
  with_margins_.clear();
  poisons_ = poisons;
}

Allocation Allocator::take(size_t bytes) {
  Allocation allocation{nullptr, bytes};
  if (bytes < kSmallBytes) {
    // aligned_alloc bypasses malloc's per-thread cache, and is several times slower.
    allocation.context = std::malloc(bytes + kAlignment);
    if (allocation.context == nullptr) refuse(bytes, allocated_);
    allocation.buffer = static_cast<std::byte*>(allocation.context) +
                        distance_to_multiple(allocation.context, kAlignment);
    ASAN_POISON_MEMORY_REGION(allocation.context, bytes + kAlignment);
  } else {
    const std::lock_guard lock(mutex_);
    Block* block = take_block(round_up(bytes, kAlignment));
    allocation.context = block;
    allocation.buffer = block->address;
  }
  // These macros are empty except under AddressSanitizer, which otherwise sees only whole segments.
  ASAN_UNPOISON_MEMORY_REGION(allocation.buffer, bytes);
  count(static_cast<int64_t>(bytes));
  return allocation;
}

void Allocator::deallocate(const Allocation& allocation) noexcept {
  if (allocation.context == nullptr) return;
  if (poisons_.load(std::memory_order_relaxed)) check_margin(allocation);
  count(-static_cast<int64_t>(allocation.bytes));
  if (allocation.bytes < kSmallBytes) return std::free(allocation.context);
  ASAN_POISON_MEMORY_REGION(allocation.buffer, allocation.bytes);
  const std::lock_guard lock(mutex_);
  return_block(static_cast<Block*>(allocation.context));
}

void Allocator::count(int64_t bytes) {
  const int64_t now = allocated_.fetch_add(bytes, std::memory_order_relaxed) + bytes;
  int64_t peak = peak_.load(std::memory_order_relaxed);
  while (now > peak && !peak_.compare_exchange_weak(peak, now, std::memory_order_relaxed)) {
  }
}

Allocator::Block* Allocator::take_block(size_t bytes) {
  Block end{nullptr, bytes};
  Block gap{.address = nullptr, .bytes = bytes, .after = &end};
  auto fit = free_.lower_bound(&gap);
  if (fit != free_.end() && (*fit)->after == nullptr) {
    fit = free_.lower_bound(&end);
    // Or else a loop that needs one segment and a half would come to fill two.
    const auto used = std::find_if(fit, free_.end(), [&](const Block* last) {
      return last->bytes - bytes >= last->untouched;
    });
    if (used != free_.end()) fit = used;
  }
  Block* block = fit == free_.end() ? map_segment(bytes) : free_.extract(fit).value();
  if (block->bytes - bytes >= kSmallBytes) {
    auto* rest = new Block{block->address + bytes, block->bytes - bytes, true, block, block->after};
    rest->untouched = std::min(block->untouched, rest->bytes);
    if (rest->after != nullptr) rest->after->before = rest;
    block->after = rest;
    block->bytes = bytes;
    free_.insert(rest);
  }
  block->is_free = false;
  block->untouched = 0;
  in_blocks_ += block->bytes;
  return block;
}

Allocator::Block* Allocator::map_segment(size_t bytes) {
  // Idle segments are all too small. Keeping them would let ever larger requests pile them up.
  unmap_idle_segments(0);
  const size_t needed = round_up(bytes, kHugePage);
  // A segment's untouched pages count against the cache limit, and must not use that up.
  const size_t usual = cache_limit_ / 8 >= kRoomySegmentBytes ? kRoomySegmentBytes : kSegmentBytes;
  for (const size_t size : {needed < kSegmentBytes ? usual : needed, needed}) {
    if (std::byte* address = map_huge_pages(size)) {
      mapped_ += size;
      ++system_allocations_;
      return new Block{.address = address, .bytes = size, .untouched = size};
    }
  }
  refuse(bytes, allocated_);
}

void Allocator::return_block(Block* block) {
  in_blocks_ -= block->bytes;
  block->is_free = true;
  if (block->after != nullptr && block->after->is_free) {
    free_.erase(block->after);
    absorb_next(block);
  }
  if (block->before != nullptr && block->before->is_free) {
    block = block->before;
    free_.erase(block);
    absorb_next(block);
  }
  free_.insert(block);
  if (mapped_ - in_blocks_ <= cache_limit_) return;
  if (block->is_whole_segment()) return unmap_idle_segments(cache_limit_);
  discard_pages(block->address, block->bytes);
}

void Allocator::absorb_next(Block* block) {
  const std::unique_ptr<Block> next(block->after);
  block->bytes += next->bytes;
  block->untouched = next->untouched;
  block->after = next->after;
  if (block->after != nullptr) block->after->before = block;
}

void Allocator::unmap_idle_segments(size_t bytes_to_keep) {
  for (auto it = free_.begin(); it != free_.end() && mapped_ - in_blocks_ > bytes_to_keep;) {
    if (!(*it)->is_whole_segment()) {
      ++it;
      continue;
    }
    const std::unique_ptr<Block> segment(*it);
    it = free_.erase(it);
    ASAN_UNPOISON_MEMORY_REGION(segment->address, segment->bytes);
    munmap(segment->address, segment->bytes);
    mapped_ -= segment->bytes;
  }
}

MemoryStats Allocator::stats() {
  const std::lock_guard lock(mutex_);
  const int64_t allocated = allocated_;
  return {allocated, peak_, allocated + static_cast<int64_t>(mapped_ - in_blocks_),
          static_cast<int64_t>(cache_limit_), system_allocations_};
}

void Allocator::reset_peak() { peak_ = allocated_.load(); }

void Allocator::shrink_to(size_t idle_bytes) {
  unmap_idle_segments(idle_bytes);
  if (mapped_ - in_blocks_ <= idle_bytes) return;
  // A segment that is partly in use stays mapped, but the pages of its gaps can go.
  for (const Block* gap : free_) discard_pages(gap->address, gap->bytes);
}

void Allocator::empty_cache() {
  const std::lock_guard lock(mutex_);
  shrink_to(0);
}

void Allocator::set_cache_limit(int64_t bytes) {
  const std::lock_guard lock(mutex_);
  cache_limit_ = bytes;
  shrink_to(cache_limit_);
}

Allocator& allocator() {
  // Never destroyed, since tensors in static storage may outlive any other object.
  static Allocator& instance = *new Allocator;
  return instance;
}

}  // namespace plait::cpu
