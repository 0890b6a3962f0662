#pragma once

namespace plait::autograd {

/// Whether this thread's innermost backward pass computes the gradients of chosen tensors only.
bool is_in_partial_pass();

}  // namespace plait::autograd
