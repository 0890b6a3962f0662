#pragma once

#include <memory>

#include "core/node.h"
#include "core/op.h"

// How `apply` hands an op to autograd. src/autograd defines these, since gradients are written in
// ops, which the core does not know.

namespace plait {

/// Throws if writing to `destination` with gradients on would corrupt a graph. `gains_gradient` is
/// whether the new values require one.
void check_overwrite(std::string_view op, const Tensor& destination, bool gains_gradient);

/// Makes the node for an op that is about to write `outputs`, and saves the inputs it asks for.
std::shared_ptr<Node> begin_recording(const Op& op, TensorSpan inputs, TensorSpan outputs);

/// Once the op has run: saves the outputs it asked for, and makes `node` their origin.
void finish_recording(const std::shared_ptr<Node>& node, TensorSpan outputs, bool in_place);

/// Links new views to the base of `input`, so that writes to either reach the other's history.
void link_views(const Tensor& input, TensorSpan views);

/// Makes `tensor` stand where `view`, a view of it, stands in the graph.
void adopt_history(const Tensor& tensor, const Tensor& view);

}  // namespace plait
