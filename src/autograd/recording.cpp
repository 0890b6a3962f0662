// Autograd's interceptor.

#include "autograd/recording.h"

#include <algorithm>

#include "autograd/history.h"
#include "autograd/op_node.h"
#include "ops/decomposition.h"
#include "plait/grad_mode.h"

namespace plait {
namespace {

bool any_requires_grad(TensorSpan tensors) {
  return std::any_of(tensors.begin(), tensors.end(), [](const Tensor& tensor) {
    return tensor.defined() && tensor.requires_grad();
  });
}

class Recording final : public Interceptor {
  bool claims(const OpCall& call) const override {
    if (call.is_view()) return is_differentiable(call.inputs[0].dtype());
    return call.is_in_place() ? is_grad_enabled() : gains_gradient(call);
  }

  TensorList intercept(OpCall& call) override {
    if (!call.is_view()) return record(call, [&] { return pass_down(call); });
    const bool records = gains_gradient(call);
    TensorList views = pass_down(call);
    link_views(call.inputs[0], views);
    if (records) finish_recording(begin_recording(call.op, call.inputs, views), views, false);
    return views;
  }
};

Recording recording;
const Standing kStanding(Tier::History, recording);

}  // namespace

bool gains_gradient(const OpCall& call) {
  return any_requires_grad(call.inputs) && call.op.gradient() != Gradient::None &&
         is_grad_enabled() && std::ranges::any_of(call.results, [](const ResultSpec& spec) {
           return is_differentiable(spec.dtype);
         });
}

TensorList record(OpCall& call, FunctionRef<TensorList()> compute) {
  const bool gains = gains_gradient(call);
  if (gains && call.op.gradient() == Gradient::Decomposed) return require_decomposed(call);
  std::shared_ptr<Node> node;
  if (call.is_in_place() && is_grad_enabled()) {
    for (const Tensor& tensor : call.destinations) check_overwrite(call.op.name(), tensor, gains);
    // Even values that need no gradient must replace the history of those they overwrite.
    if (gains || any_requires_grad(call.destinations)) {
      node = begin_recording(call.op, call.inputs, call.destinations);
    }
  }
  TensorList outputs = compute();
  if (gains && !call.is_in_place()) node = begin_recording(call.op, call.inputs, outputs);
  if (node) finish_recording(node, outputs, call.is_in_place());
  return outputs;
}

}  // namespace plait
