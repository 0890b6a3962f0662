#pragma once

#include <memory>
#include <string>
#include <vector>

#include "plait/tensor.h"

namespace plait::autograd {

/// What a function's forward pass tells autograd.
struct ForwardContext {
  /// The tensors that `backward` will get. Writing to one in between is an error.
  std::vector<Tensor> saved{};
  /// The inputs that `forward` wrote to. It must return each of them.
  std::vector<Tensor> dirty{};
  /// The results that have no gradient.
  std::vector<Tensor> non_differentiable{};
  /// Whether a result that gets no gradient gives `backward` zeros, or an undefined tensor.
  bool materialize_grads = true;
};

/// What a function's backward pass is given.
struct BackwardArguments {
  /// One for each result of `forward`.
  std::vector<Tensor> grads;
  /// Those of `ForwardContext::saved`. Inputs and results among them have their history, so a
  /// backward pass that is written in ops can be differentiated.
  std::vector<Tensor> saved;
  /// Whether each input's gradient is wanted.
  std::vector<bool> needs_input_grad;
};

/// An op with a gradient of your own; `autograd.Function` in Python. One object serves one call, so
/// its members can hold whatever is not a tensor.
class Function {
 public:
  virtual ~Function() = default;

  /// The name in messages, and with "Backward" that of the step in the graph.
  virtual std::string name() const = 0;
  /// Runs with gradients off.
  virtual std::vector<Tensor> forward(ForwardContext& context,
                                      const std::vector<Tensor>& inputs) = 0;
  /// Returns one gradient for each input; undefined where there is none.
  virtual std::vector<Tensor> backward(const BackwardArguments& arguments) = 0;
};

/// Runs `function`, and records it if an input requires a gradient. Inputs may be undefined.
std::vector<Tensor> call(std::unique_ptr<Function> function, const std::vector<Tensor>& inputs);

}  // namespace plait::autograd
