#pragma once

#include <cstdint>
#include <vector>

#include "graph/ir.h"

namespace plait::graph {

/// Memory for some buffers, each of which is computed in place from the one before.
struct Lifetime {
  int64_t bytes;
  /// The nodes that use it first and last. A result's last is past the end.
  int32_t first;
  int32_t last;
  std::vector<BufferId> buffers{};
};

/// For the temporaries and results that nodes use, in the order of their first use.
std::vector<Lifetime> find_lifetimes(const Ir& ir);

/// Where the temporaries of one device lie in one block of memory. Those that hold results are
/// allocated for each run instead.
struct MemoryPlan {
  struct Slot {
    BufferId buffer;
    int64_t offset;
  };
  /// A temporary that uses a result's memory before that is written.
  struct Guest {
    BufferId buffer;
    BufferId host;
  };

  Device device;
  int64_t bytes = 0;
  std::vector<Slot> slots{};
  std::vector<Guest> guests{};
};

/// One for each device that has temporaries.
std::vector<MemoryPlan> plan_memory(const Ir& ir);

}  // namespace plait::graph
