#pragma once

#include <cstddef>
#include <functional>
#include <list>
#include <map>
#include <memory>

#include "plait/plugin.h"

namespace plait::devices {

/// Pinned host memory, which is slow to get and so is kept. A block is given out again only when
/// the copies that were queued on it are done.
class PinnedPool {
 public:
  explicit PinnedPool(plugin::Accelerator& accelerator) : accelerator_(accelerator) {}

  /// Throws OutOfMemoryError if it cannot.
  std::byte* allocate(size_t bytes);
  void free(std::byte* block);
  /// `address` may lie anywhere within a block.
  bool contains(const void* address) const;
  void note_copy(const void* address, int stream, std::unique_ptr<plugin::Event> done);
  void empty_cache();

 private:
  struct Block {
    size_t bytes;
    /// By stream.
    std::map<int, std::unique_ptr<plugin::Event>> copies{};
  };

  plugin::Accelerator& accelerator_;
  /// From the highest address down, so that `lower_bound` finds the block around an address.
  std::map<const std::byte*, Block, std::greater<>> blocks_;
  /// By size, and the oldest first.
  std::map<size_t, std::list<std::byte*>> idle_;
};

}  // namespace plait::devices
