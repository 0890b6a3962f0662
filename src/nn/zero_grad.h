#pragma once

#include <span>

#include "ops/indexing/used_rows.h"
#include "plait/tensor.h"

namespace plait::nn {

/// Drops the gradients of `parameters`, or cuts them from their graphs and fills them with zeros.
inline void zero_gradients(std::span<const Tensor> parameters, bool set_to_none) {
  for (const Tensor& parameter : parameters) {
    if (set_to_none) {
      parameter.set_grad({});
    } else if (const Tensor grad = parameter.grad(); grad.defined()) {
      if (grad.requires_grad()) parameter.set_grad(grad.detach());
      if (!clear_used_rows(parameter.grad())) parameter.grad().zero_();
    }
  }
}

}  // namespace plait::nn
