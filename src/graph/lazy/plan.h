#pragma once

#include <exception>
#include <optional>
#include <vector>

#include "graph/lazy/build.h"
#include "graph/memory_plan.h"
#include "graph/running.h"
#include "graph/steady_weights.h"

namespace plait::graph {

/// The first exception of a run, and the step of the stretch that it came from, if that is known.
struct Failure {
  std::exception_ptr error;
  int32_t step = kNone;
};

/// Runs the stretches that have one key. Several threads may use it at once.
///
/// Each buffer gets its memory just before its first use and gives it back after its last, as in
/// eager mode, so nothing is kept for a shape. Only a device that replays its launches needs fixed
/// addresses, and has its temporaries planned.
class Plan {
 public:
  /// Without `fuses`, it is quick to make, and runs the ops as they came.
  Plan(StretchIr stretch, bool fuses);

  /// Gives the results their memory. After a failure, nothing more is written to the storages from
  /// before, and the results that depend on the failure get no memory.
  std::optional<Failure> run(Record& record, Workspace& workspace) const;

  /// Roughly what it takes in a cache.
  int64_t bytes() const;

 private:
  class Run;

  Runnable graph_;
  std::vector<int64_t> starts_;
  std::vector<BufferId> numbers_;
  std::vector<int32_t> draws_;
  std::vector<Weight> weights_;
  std::vector<MemoryPlan> planned_;
  /// What is not planned, in the order of first use, and the places in that by last use.
  std::vector<Lifetime> lifetimes_;
  std::vector<int32_t> by_last_use_;
  /// The slots from before that nodes use, each after its last node, in the order of those.
  std::vector<std::pair<int32_t, BufferId>> inputs_;
};

}  // namespace plait::graph
