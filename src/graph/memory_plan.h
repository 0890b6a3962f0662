#pragma once

#include <cstdint>
#include <vector>

#include "graph/ir.h"

namespace plait::graph {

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
