#pragma once

#include <vector>

#include "graph/ir.h"
#include "graph/lazy/key.h"

namespace plait::graph {

/// The graph of a stretch. Its first buffers are the slots, and then come those of `numbers`.
struct StretchIr {
  Ir ir;
  /// For each slot, where its buffer starts, in elements from the slot's origin.
  std::vector<int64_t> starts;
  /// For each device that needs any: the input that holds all of the Record's numbers.
  std::vector<BufferId> numbers;
  /// For each of the graph's random streams, which of the Record's calls has it.
  std::vector<int32_t> draws;
};

/// For a stretch that has ended. The numbers that `vary` are read in each run, and the others
/// become constants.
StretchIr build_ir(const Record& record, const std::vector<bool>& vary);

}  // namespace plait::graph
