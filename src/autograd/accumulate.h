#pragma once

#include <memory>

#include "core/node.h"

namespace plait {

/// The node that adds incoming gradients to a leaf's `grad()`. All graphs share it.
std::shared_ptr<Node> accumulator_of(const Tensor& leaf);

/// Has that node keep the leaf alive if it has hooks, which must run although nothing else holds
/// it.
void keep_leaf_for_hooks(const Tensor& leaf);

/// Adds `grad` to `tensor.grad()`.
void accumulate_into_grad(const Tensor& tensor, Tensor grad);

/// The sum of two gradients, reusing the memory of one that nobody else holds.
Tensor add_gradients(Tensor a, Tensor b);

}  // namespace plait
