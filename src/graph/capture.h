#pragma once

#include <vector>

#include "graph/trace.h"
#include "plait/graph.h"

namespace plait::graph {

/// Calls `function` on tensors that are like `examples` but have no values, and gives what it did.
/// Examples on the meta device stand for tensors on `device`. `weights` name what it may hold.
Script capture(const TensorFunction& function, const std::vector<Tensor>& examples, Device device,
               const StateDict& weights = {});

}  // namespace plait::graph
