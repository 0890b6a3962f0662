#pragma once

#include <deque>
#include <mutex>
#include <vector>

#include "graph/running.h"

namespace plait::graph {

/// A device replays a graph only at the addresses that it had. In a loop that loads batches, those
/// may never recur. Once that shows, the buffers that move run at fixed places: inputs are copied
/// there first, and results from there afterwards.
class FixedPlaces {
 public:
  FixedPlaces(const Ir& ir, Device device);

  /// Calls `run` with these places, or with some of them replaced.
  void run(std::span<const Place> given, FunctionRef<void(std::span<const Place>)> run);

 private:
  /// An input that is only read, or a result.
  struct Movable {
    BufferId id;
    int64_t bytes;
    bool is_input;
    uintptr_t last = 0;
    bool has_moved = false;
  };

  /// Those that are to have fixed places in this run.
  std::vector<Movable> observe(std::span<const Place> given);

  const Device device_;
  /// Copying more would cost more than the launches that it saves.
  const int64_t most_bytes_;
  const std::shared_ptr<Workspace> workspace_;
  std::mutex mutex_;
  std::vector<Movable> movables_;
  /// The addresses of the last few runs, and for how many runs they have been new.
  std::deque<std::vector<uintptr_t>> recent_;
  int misses_ = 0;
};

}  // namespace plait::graph
