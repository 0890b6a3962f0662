#pragma once

#include <memory>

#include "core/node.h"

namespace plait {

/// Zeros of the shape of a node's output, and split alike.
Tensor zero_gradient(const Node::Output& output, const TensorOptions& options);

/// Makes the node of an op with these outputs, and saves the inputs that it asks for. An op that
/// writes in place must not have run yet.
std::shared_ptr<Node> begin_recording(const Op& op, TensorSpan inputs, TensorSpan outputs);

/// Once the op has run: saves the outputs it asked for, and makes `node` their origin.
void finish_recording(const std::shared_ptr<Node>& node, TensorSpan outputs, bool in_place);

}  // namespace plait
