#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "plait/tensor.h"
#include "plait/vmap_types.h"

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
  /// The tensors that `jvp` will get.
  std::vector<Tensor> saved_for_jvp{};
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

/// What a function's `jvp` is given.
struct JvpArguments {
  /// One for each input. With `materialize_grads`, a floating-point input without one gets zeros.
  std::vector<Tensor> tangents;
  /// Those of `ForwardContext::saved_for_jvp`.
  std::vector<Tensor> saved;
};

/// What a function's `vmap` is given.
struct VmapArguments {
  /// A batched one has all samples, along its first dimension.
  std::vector<Tensor> inputs;
  std::vector<bool> is_batched;
  int64_t batch_size;
  func::Randomness randomness;
};

struct BatchedResults {
  std::vector<Tensor> results;
  /// One for each result.
  func::SampleDims out_dims;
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

  /// Runs after `forward`, and also after `vmap`. A function with a `vmap` saves its tensors here.
  virtual void setup_context(ForwardContext& /*context*/, const std::vector<Tensor>& /*inputs*/,
                             const std::vector<Tensor>& /*results*/) {}
  /// For forward mode: one tangent for each result; undefined where it is zero.
  virtual std::vector<Tensor> jvp(const JvpArguments& arguments);
  /// The results for all samples, in ops or further calls. If it gives nothing, then `forward`,
  /// `backward` and `jvp` run under `vmap` themselves.
  virtual std::optional<BatchedResults> vmap(const VmapArguments& /*arguments*/) { return {}; }
};

/// Runs `function`, and records it if an input requires a gradient. Inputs may be undefined.
std::vector<Tensor> call(std::unique_ptr<Function> function, const std::vector<Tensor>& inputs);

}  // namespace plait::autograd
