#pragma once

#include "plait/func.h"
#include "plait/grad_mode.h"
#include "transforms/level.h"

namespace plait::func {

/// Computes each op's tangents beside its results. A *dual* tensor is an ordinary one whose storage
/// has a tangent in its annex, laid out alike. Autograd records the ops of both, and what it saves
/// keeps its tangent, so either mode can differentiate the other.
class ForwardMode final : public Level {
 public:
  Tensor make_dual(const Tensor& primal, const Tensor& tangent);
  bool is_dual(const Tensor& tensor) const;
  /// Undefined where it is zero.
  Tensor tangent_of(const Tensor& tensor) const;

  bool claims(const OpCall& call) const override;
  TensorList intercept(OpCall& call) override;
  autograd::Outcome call_function(const std::shared_ptr<autograd::Function>& function,
                                  const Tensors& inputs) override;

 private:
  struct Tangent;
  struct Branches;

  /// Null unless the tensor's branch has one.
  Tangent* find(const Tensor& tensor) const;
  void add(const Tensor& tensor, Tangent tangent);

  /// For a tensor that is alone in its storage. The tangent may broadcast to it.
  void give_tangent(const Tensor& result, const Tensor& tangent);
  /// For a tensor that has been written in place. An undefined tangent is zero.
  void overwrite_tangent(const Tensor& destination, Tensor tangent);

  TensorList compute(OpCall& call);
  TensorList compute_in_place(const OpCall& call);

  bool began_in_inference_mode_ = is_inference_mode_enabled();
};

}  // namespace plait::func
