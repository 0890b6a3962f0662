#pragma once

#include <memory>
#include <string>
#include <utility>
#include <valarray>
#include <vector>

#include "graph/executable.h"
#include "graph/recorder.h"

// The results of a traced function that are differentiated after it has returned.

namespace plait::graph {

/// The graph from the results' gradients to those of the function's sources.
struct Backward {
  /// Its inputs are some of the gradients, and then the tensors that the forward graph saves.
  Recorded recorded;
  /// For each of the first kind, the result that it belongs to.
  std::vector<size_t> gradients;
  /// For each of its own results, the forward graph's source that it is the gradient of.
  std::vector<size_t> sources;
  /// For each of its own results, which of the function's results have a path to it.
  std::vector<std::valarray<bool>> senders;
  /// Those of the forward graph, and then its own.
  std::vector<Draw> draws;
};

struct TracedBackward {
  /// Unset if there is an obstacle.
  std::optional<Backward> backward{};
  std::vector<Tensor> saved{};
  /// Completes "the function ...".
  std::string obstacle{};
};

/// For each of `results`, whether a backward pass within the function has used up its history.
std::vector<bool> find_spent(const Recorder& forward, const std::vector<Tensor>& results);

/// Traces the backward pass of `results` without running it.
TracedBackward trace_backward(const Recorder& forward, const std::vector<Tensor>& results);

/// A Backward, with what is kept from run to run.
struct CompiledBackward {
  CompiledBackward(Backward traced, std::shared_ptr<Workspace> memory)
      : graph(std::move(traced)), workspace(std::move(memory)) {}

  Backward graph;
  std::shared_ptr<Workspace> workspace;
  Variants variants;
};

/// Gives `results`, which have no history, one node whose edges lead to `inputs`.
std::vector<Tensor> attach(const std::shared_ptr<CompiledBackward>& backward,
                           std::vector<Tensor> results, const std::vector<Tensor>& inputs,
                           std::vector<Tensor> saved, std::vector<RandomStream> streams);

/// Makes `result` require a gradient, and a backward pass through it fail with this message.
void attach_failure(const Tensor& result, std::shared_ptr<const std::string> message);

}  // namespace plait::graph
