#pragma once

#include <memory>
#include <string>
#include <vector>

#include "graph/trace.h"
#include "plait/graph.h"

namespace plait::graph {

class DynamicTrace;

/// What a Graph is.
struct NamedTrace {
  /// For the shapes of the examples.
  std::shared_ptr<Trace> trace;
  std::vector<std::string> input_names;
  std::vector<std::string> output_names;
  /// Python's record of how the tensors are nested. It is only kept.
  std::string structure{};
  bool is_loaded = false;
  /// Null if all shapes are static.
  std::shared_ptr<const DynamicTrace> dynamic{};
};

inline constexpr const char* kVersionKey = "plait.graph";
inline constexpr int64_t kStaticVersion = 1;
inline constexpr int64_t kDynamicVersion = 2;

void name_arguments(Script& script, const std::vector<std::string>& names);

/// Checks the names, and gives them to the script's sources.
Graph make_graph(Script script, std::vector<std::string> input_names,
                 std::vector<std::string> output_names, std::string structure);

/// The graph before optimization as plain data, which is what a file holds. `op` is for messages.
Checkpoint describe(const NamedTrace& graph, std::string_view op);
/// The same with every kernel decomposed that can be, but for those that are `kept`.
Checkpoint describe_lowered(const NamedTrace& graph, std::string_view op,
                            const std::vector<std::string>& kept);
Graph restore(const Checkpoint& description);
/// For a description without blanks.
NamedTrace restore_static(const Checkpoint& description);

}  // namespace plait::graph
