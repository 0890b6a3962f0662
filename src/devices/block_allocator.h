#pragma once

#include <cstdint>
#include <limits>
#include <map>
#include <memory>
#include <set>
#include <tuple>
#include <vector>

#include "plait/plugin.h"
#include "plait/runtime.h"

namespace plait::devices {

using plugin::Address;
/// By their ids, of which there are at most 64.
using Streams = std::vector<std::unique_ptr<plugin::Stream>>;

/// Cuts a device's memory into blocks, and keeps freed ones for reuse.
///
/// A block belongs to the stream that allocated it. That stream can have it again at once, since
/// its work runs in order. If other streams have used it, it first waits for an event on each.
class BlockAllocator {
 public:
  /// plait's own tables count as reserved, but not as allocated.
  enum class Owner : uint8_t { Program, Plait };

  BlockAllocator(plugin::Accelerator& accelerator, const Streams& streams)
      : accelerator_(accelerator), streams_(streams) {}

  /// 0 if there is no room, even with the cache emptied.
  Address allocate(size_t bytes, int stream, Owner owner = Owner::Program);
  void free(Address address);
  /// `address` may lie anywhere within a block, or in none.
  void note_use(Address address, int stream);

  /// Waits for the device if it has anything to return.
  void empty_cache();
  const MemoryStats& stats() const { return stats_; }
  void reset_peak();
  void set_cache_limit(int64_t bytes);
  void set_reserve_limit(int64_t bytes) { reserve_limit_ = bytes; }

 private:
  struct Block {
    size_t bytes;
    /// The start of the device's own allocation.
    Address segment;
    int stream;
    /// Small blocks have segments of their own, so that they cannot pin large ones.
    bool is_small;
    bool is_free = true;
    bool is_counted = false;
    uint64_t other_streams = 0;
  };
  using Blocks = std::map<Address, Block>;
  using FreeKey = std::tuple<int, bool, size_t, Address>;
  struct Waiting {
    Address address;
    std::vector<std::unique_ptr<plugin::Event>> events;
  };

  static FreeKey key_of(Blocks::const_iterator block);
  Blocks::iterator add_segment(size_t bytes, int stream, bool is_small);
  void make_free(Blocks::iterator block);
  void collect(bool waits);

  plugin::Accelerator& accelerator_;
  const Streams& streams_;
  Blocks blocks_;
  std::set<FreeKey> free_;
  std::vector<Waiting> waiting_;
  MemoryStats stats_{.cache_limit_bytes = std::numeric_limits<int64_t>::max()};
  int64_t reserve_limit_ = std::numeric_limits<int64_t>::max();
};

}  // namespace plait::devices
