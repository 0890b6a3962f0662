// A tensor's side of autograd: its origin, whether it requires a gradient, and its `grad`.

#include "autograd/history.h"

#include <utility>

#include "autograd/accumulate.h"
#include "autograd/view_history.h"
#include "core/check.h"
#include "core/recording.h"
#include "plait/grad_mode.h"

namespace plait {
namespace {

/// The tensor's history, brought up to date with any writes to its base.
History& current_history(const Tensor& tensor) {
  History& history = tensor.impl().history;
  if (!history.follows_base) return history;
  const Tensor* base = base_of(tensor);
  if (base != nullptr && base->impl().history.revision != history.base_revision) {
    set_origin(tensor, edge_of_view(*base, tensor));
    history.base_revision = base->impl().history.revision;
  }
  return history;
}

}  // namespace

const Tensor* base_of(const Tensor& tensor) {
  const Tensor& base = tensor.impl().history.base;
  return base.defined() && base.impl().storage == tensor.impl().storage ? &base : nullptr;
}

void link_views(const Tensor& input, TensorSpan views) {
  if (!input.is_floating_point()) return;
  const Tensor* inherited = base_of(input);
  const Tensor& base = inherited != nullptr ? *inherited : input;
  const bool follows =
      is_grad_enabled() && (inherited == nullptr || input.impl().history.follows_base);
  for (const Tensor& view : views) {
    History& history = view.impl().history;
    history.base = base;
    history.base_revision = base.impl().history.revision;
    history.follows_base = follows;
  }
}

Edge gradient_edge(const Tensor& tensor) {
  const History& history = current_history(tensor);
  return history.is_leaf_requiring_grad ? Edge{accumulator_of(tensor)} : history.edge;
}

void set_origin(const Tensor& tensor, Edge edge) {
  History& history = tensor.impl().history;
  if (history.retains_grad) {
    if (history.edge) history.edge.node->outputs()[history.edge.output].retainer.reset();
    if (edge) edge.node->outputs()[edge.output].retainer = tensor.shared_impl();
  }
  history.edge = std::move(edge);
  ++history.revision;
}

std::shared_ptr<Node> grad_fn(const Tensor& tensor) { return current_history(tensor).edge.node; }

bool Tensor::requires_grad() const {
  const History& history = current_history(*this);
  return history.is_leaf_requiring_grad || history.edge;
}

bool Tensor::is_leaf() const { return !current_history(*this).edge; }

const Tensor& Tensor::requires_grad_(bool requires_grad) const {
  if (!is_leaf()) {
    PLAIT_CHECK(requires_grad,
                "requires_grad_: you can only change requires_grad flags of leaf variables; use "
                "detach() for a result that needs no gradient");
    return *this;
  }
  PLAIT_CHECK(!requires_grad || is_floating_point(),
              "requires_grad_: only Tensors of floating point dtype can require gradients, but got "
              "{}",
              dtype());
  History& history = impl().history;
  if (history.is_leaf_requiring_grad == requires_grad) return *this;
  history.is_leaf_requiring_grad = requires_grad;
  // Gradients end at a leaf, so its own views must take it for their base.
  history.leave_base();
  return *this;
}

Tensor Tensor::grad() const { return impl().history.grad; }

void Tensor::set_grad(const Tensor& grad) const {
  if (grad.defined()) {
    PLAIT_CHECK(!is_same(grad), "grad: a tensor cannot be its own gradient");
    PLAIT_CHECK(grad.shape() == shape() && grad.dtype() == dtype() && grad.device() == device(),
                "grad: expected a {} tensor of shape {} on {}, but got a {} tensor of shape {} on "
                "{}",
                dtype(), shape(), device(), grad.dtype(), grad.shape(), grad.device());
  }
  impl().history.grad = grad;
}

void Tensor::retain_grad() const {
  PLAIT_CHECK(requires_grad(), "retain_grad: expected a tensor that requires a gradient");
  if (is_leaf()) return;
  History& history = impl().history;
  history.retains_grad = true;
  history.edge.node->outputs()[history.edge.output].retainer = impl_;
}

const Tensor& Tensor::detach_() const {
  PLAIT_CHECK(base_of(*this) == nullptr || is_leaf(),
              "detach_: can't detach views in-place; use detach() instead");
  History& history = impl().history;
  // Views made before keep the history they have.
  const uint32_t revision = history.revision;
  set_origin(*this, {});
  history.revision = revision;
  history.is_leaf_requiring_grad = history.retains_grad = false;
  history.leave_base();
  return *this;
}

void Tensor::set_data(const Tensor& source) const {
  TensorImpl& self = impl();
  const bool same_kind =
      source.shape() == shape() && source.dtype() == dtype() && source.device() == device();
  PLAIT_CHECK(!requires_grad() || source.is_floating_point(),
              "data: expected a floating-point tensor for one that requires a gradient, but got {}",
              source.dtype());
  PLAIT_CHECK(same_kind || is_leaf(),
              "data: expected a {} tensor of shape {} on {} for one that is part of a graph, but "
              "got a {} tensor of shape {} on {}",
              dtype(), shape(), device(), source.dtype(), source.shape(), source.device());
  if (!same_kind) self.history.accumulator.reset();
  self.storage = source.impl().storage;
  self.layout = source.impl().layout;
  self.dtype = source.dtype();
  self.history.leave_base();
}

}  // namespace plait
