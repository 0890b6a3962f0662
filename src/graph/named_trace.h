#pragma once

#include <memory>
#include <string>
#include <vector>

#include "graph/trace.h"
#include "plait/graph.h"

namespace plait::graph {

/// What a Graph is.
struct NamedTrace {
  std::shared_ptr<Trace> trace;
  std::vector<std::string> input_names;
  std::vector<std::string> output_names;
  /// Python's record of how the tensors are nested. It is only kept.
  std::string structure{};
  bool is_loaded = false;
};

/// Checks the names, and gives them to the trace's sources.
Graph make_graph(const Trace& trace, std::vector<std::string> input_names,
                 std::vector<std::string> output_names, std::string structure);

/// The graph before optimization as plain data, which is what a file holds. `op` is for messages.
Checkpoint describe(const NamedTrace& graph, std::string_view op);
/// The same with every kernel decomposed that can be, but for those that are `kept`.
Checkpoint describe_lowered(const NamedTrace& graph, std::string_view op,
                            const std::vector<std::string>& kept);
Graph restore(const Checkpoint& description);

}  // namespace plait::graph
