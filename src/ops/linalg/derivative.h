#pragma once

// A factorization's derivative is much simpler than the steps that compute it. So its values are
// computed from constants, and a formula is attached to them afterwards.

#include <functional>
#include <string_view>

#include "core/op.h"
#include "ops/transform_rules.h"

namespace plait::linalg {

/// What a formula reads. Its tensors may have more batch dimensions than the call had.
struct Point {
  TensorList inputs;
  TensorList outputs;
  /// The gradients of the outputs, or the tangents of the inputs; undefined where they are zero.
  TensorList seeds;
  /// Which inputs want a gradient.
  SmallVector<bool, 8> needs;
};

/// Both formulas are written in differentiable ops, which gives derivatives of every order.
struct Derivative {
  using Formula = std::function<TensorList(const Point&)>;

  std::string_view name;
  /// What `pull_back` reads. The rest is not kept for it.
  SmallVector<size_t, 4> saved_inputs{};
  bool saves_outputs = true;
  /// The gradients of the inputs.
  Formula pull_back;
  /// The tangents of the outputs.
  Formula push_forward;
};

/// `values` as a function of `inputs`. They must have been computed from constants, and all must
/// have the same batch dimensions.
TensorList with_derivative(const Derivative& derivative, TensorList values,
                           std::initializer_list<Tensor> inputs);

/// `value` with the derivatives of `twin`, which computes the same in a slower or rougher way.
Tensor with_derivative_of(const Tensor& value, const Tensor& twin);

/// `value`, whose derivative by `inputs` is an error.
Tensor without_derivative(std::string_view op, const Tensor& value,
                          std::initializer_list<Tensor> inputs);

inline Tensor constant(const Tensor& tensor) {
  return may_be_differentiated(tensor) ? tensor.detach() : tensor;
}

/// Whether a derivative may be wanted. Being batched by `vmap` is no reason by itself, but it hides
/// what the levels beneath want.
inline bool any_differentiated(std::initializer_list<Tensor> tensors) {
  for (const Tensor& tensor : tensors) {
    if (may_be_differentiated(tensor)) return true;
  }
  return false;
}

}  // namespace plait::linalg
