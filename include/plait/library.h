#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "plait/tensor.h"

namespace plait::library {

using Tensors = std::vector<Tensor>;

/// How one call of a custom op is differentiated.
struct Backward {
  /// Gives one gradient for each input, undefined where there is none. It gets one for each result,
  /// the tensors of `saved`, and whether each input's gradient is wanted. If it is written in ops,
  /// it can be differentiated again.
  std::function<Tensors(const Tensors& grads, const Tensors& saved, const std::vector<bool>& needs)>
      function;
  /// Inputs, results or other tensors. Writing to one before the backward pass is an error.
  Tensors saved{};
  /// The positions of the results that have no gradient.
  std::vector<size_t> non_differentiable{};
  /// Whether a result that gets no gradient gives `function` zeros, or an undefined tensor.
  bool materialize_grads = true;
};

/// An op that plait does not look into; `library.custom_op` in Python. A graph holds it as one
/// node, and calls its kernel in each run. Its inputs and results lie on one device.
///
///     const CustomOp twice{.name = "demo::twice",
///                          .kernel = [](const Tensors& x) { return Tensors{x[0] * 2}; }};
///     const Tensor y = twice({x})[0];
struct CustomOp {
  std::string name;
  /// Computes new tensors, with gradients and autocast off.
  std::function<Tensors(const Tensors& inputs)> kernel{};
  /// Gives tensors with the results' shapes and dtypes for inputs on the meta device, or nothing if
  /// those depend on values. Graphs and the meta device need it.
  std::function<std::optional<Tensors>(const Tensors& inputs)> fake{};
  /// The positions of the inputs that the kernel writes to. Such an op has no gradient.
  std::vector<size_t> mutates{};
  /// Called after the kernel if a gradient is wanted.
  std::function<Backward(const Tensors& inputs, const Tensors& results)> setup_backward{};
  /// Gives the results for `size` samples along a new first dimension, where the batched inputs
  /// have them too. Without it, `vmap` calls the op once for each sample.
  std::function<Tensors(const Tensors& inputs, const std::vector<bool>& is_batched, int64_t size)>
      vmap{};

  Tensors operator()(const Tensors& inputs) const;
};

}  // namespace plait::library
