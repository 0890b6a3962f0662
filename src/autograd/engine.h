#pragma once

#include <functional>
#include <vector>

#include "core/node.h"

namespace plait::autograd {

/// Whether this thread's innermost backward pass computes the gradients of chosen tensors only.
bool is_in_partial_pass();
/// Whether this thread runs a `backward` within another.
bool is_in_nested_pass();

/// Is told whether the pass has succeeded. If not, it must not throw.
using Ending = std::function<void(bool has_succeeded)>;
/// Calls `ending` when this thread's outermost `backward` ends, which must be under way.
void after_backward(Ending ending);

/// The gradients that arrive at `boundary`, undefined where none does. Nothing at or behind those
/// nodes runs, their hooks included, and the graph is retained.
std::vector<Tensor> gradients_at(const std::vector<Edge>& boundary,
                                 const std::vector<Tensor>& outputs,
                                 const std::vector<Tensor>& gradients);
/// The same for a `scope`, whether or not it is watching. The hooks that were added within it run.
std::vector<Tensor> gradients_at(const std::vector<Edge>& boundary, std::vector<Edge> roots,
                                 const std::vector<Tensor>& gradients, bool create_graph,
                                 uint64_t scope);

}  // namespace plait::autograd
