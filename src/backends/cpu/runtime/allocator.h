#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <mutex>
#include <set>
#include <tuple>

#include "core/backend.h"

namespace plait::cpu {

/// Keeps freed memory, since fresh pages cost a fault each and that can exceed an op's own time.
///
/// Large blocks are cut from huge-page segments by best fit and merge again when freed, so memory
/// that one size gave back serves any other. Small blocks come from malloc, which caches its own.
/// All are aligned to 64 bytes.
class Allocator {
 public:
  Allocation allocate(size_t bytes);
  void deallocate(const Allocation& allocation) noexcept;

  MemoryStats stats();
  void reset_peak();
  void empty_cache();
  void set_cache_limit(int64_t bytes);

  /// For tests of code that sanitizers cannot see, such as generated kernels. While this is on, new
  /// memory holds NaN, and so does a margin after it.
  void set_poisoning(bool poisons);
  /// How many blocks were freed with their margin written to.
  int64_t overruns() const { return overruns_; }

 private:
  friend Allocator& allocator();

  /// A part of a segment, linked to the parts beside it.
  struct Block {
    std::byte* address;
    size_t bytes;
    bool is_free = true;
    Block* before = nullptr;
    Block* after = nullptr;
    /// How much at the end of its segment has never been used, and so takes no memory.
    size_t untouched = 0;

    bool is_whole_segment() const { return before == nullptr && after == nullptr; }
  };
  /// The ends of segments come last, since their pages may not have been touched yet.
  struct BySize {
    bool operator()(const Block* a, const Block* b) const {
      return std::tuple(a->after == nullptr, a->bytes, a->address) <
             std::tuple(b->after == nullptr, b->bytes, b->address);
    }
  };

  Allocator();

  Allocation take(size_t bytes);
  void check_margin(const Allocation& allocation);
  Block* take_block(size_t bytes);
  Block* map_segment(size_t bytes);
  void return_block(Block* block);
  static void absorb_next(Block* block);
  void unmap_idle_segments(size_t bytes_to_keep);
  void shrink_to(size_t idle_bytes);
  void count(int64_t bytes);

  std::atomic<int64_t> allocated_ = 0;
  std::atomic<int64_t> peak_ = 0;

  std::atomic<bool> poisons_ = false;
  std::atomic<int64_t> overruns_ = 0;
  /// Guards everything below.
  std::mutex mutex_;
  std::set<const void*> with_margins_;
  std::set<Block*, BySize> free_;
  size_t mapped_ = 0;
  size_t in_blocks_ = 0;
  size_t cache_limit_;
  int64_t system_allocations_ = 0;
};

Allocator& allocator();

}  // namespace plait::cpu
