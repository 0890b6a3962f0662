#pragma once

#include <optional>
#include <vector>

#include "plait/grad_mode.h"
#include "plait/tensor.h"

namespace plait::autograd {

/// Adds the gradients of `outputs` to the `grad()` of every leaf they depend on, or only to that of
/// `inputs` if any are given. `gradients` may be left out, or hold undefined tensors, for outputs
/// with one element.
void backward(const std::vector<Tensor>& outputs, const std::vector<Tensor>& gradients = {},
              const BackwardOptions& options = {}, const std::vector<Tensor>& inputs = {});

struct GradOptions {
  std::optional<bool> retain_graph{};
  bool create_graph = false;
  /// Gives an undefined tensor, not an error, for an input that the outputs do not depend on.
  bool allow_unused = false;
};

/// Returns the gradients of `outputs` with respect to `inputs`, and changes no `grad()`.
std::vector<Tensor> grad(const std::vector<Tensor>& outputs, const std::vector<Tensor>& inputs,
                         const std::vector<Tensor>& gradients = {},
                         const GradOptions& options = {});

}  // namespace plait::autograd
