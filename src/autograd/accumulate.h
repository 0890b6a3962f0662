#pragma once

#include <memory>

#include "core/node.h"

namespace plait {

/// The node that adds incoming gradients to a leaf's `grad()`. All graphs share it.
std::shared_ptr<Node> accumulator_of(const Tensor& leaf);

/// Call it when the leaf's `grad` or hooks have changed, as they decide what that node keeps alive.
void update_accumulator(const Tensor& leaf);

/// Adds `grad` to `tensor.grad()`.
void accumulate_into_grad(const Tensor& tensor, Tensor grad);

/// The sum of two gradients, reusing the memory of one that nobody else holds.
Tensor add_gradients(Tensor a, Tensor b);

}  // namespace plait
