// A tensor's side of autograd: its origin, whether it requires a gradient, and its `grad`.

#include "autograd/history.h"

#include <utility>

#include "autograd/accumulate.h"
#include "autograd/gradient_keeper.h"
#include "autograd/scope.h"
#include "autograd/view_history.h"
#include "core/check.h"
#include "core/deferral.h"
#include "core/interceptor.h"
#include "core/tracer.h"
#include "ops/shape/strided.h"
#include "ops/transform_rules.h"
#include "plait/autograd.h"
#include "plait/grad_mode.h"

namespace plait {
namespace {

/// Whether `set_data` has moved the base within its storage since this view was made.
bool has_moved(const Tensor& base, const History& view) {
  return base.impl().history.placement != view.base_placement;
}

bool has_been_written(const Tensor& base, const History& view) {
  return base.impl().history.revision != view.base_revision;
}

bool is_watched(const Edge& edge) { return edge && autograd::is_watching(edge.node->scope()); }

/// The tensor's history, brought up to date with any writes to its base.
History& current_history(const Tensor& tensor) {
  History& history = tensor.impl().history;
  if (!history.follows_base) return history;
  const Tensor* base = base_of(tensor);
  if (base != nullptr && has_been_written(*base, history) && !has_moved(*base, history)) {
    set_origin(tensor, edge_of_view(*base, tensor));
    history.base_revision = base->impl().history.revision;
  }
  return history;
}

/// A view that cannot follow its base must not give the history of values that it no longer holds.
void check_up_to_date(const Tensor& tensor, const History& history) {
  const Tensor* base = base_of(tensor);
  PLAIT_CHECK(base == nullptr || !history.edge || !has_been_written(*base, history),
              "a view of shape {} cannot be differentiated, because its base has been modified "
              "inplace, and {}; clone() the view first",
              tensor.shape(),
              history.follows_base ? "that base's .data was assigned after the view was made"
                                   : "the view is the result of a custom Function");
}

void point_at(const Tensor& tensor, const Tensor& values, bool same_kind) {
  TensorImpl& self = tensor.impl();
  touch_in_trace(tensor);
  if (Tracer* tracer = active_tracer()) tracer->alias(values, tensor);
  if (!same_kind) self.history.accumulator.reset();
  const Layout& layout = values.impl().layout;
  if (!same_kind || !layout.addresses_same_elements(self.layout)) ++self.history.placement;
  self.storage = values.impl().storage;
  self.layout = layout;
  self.dtype = values.dtype();
  self.branch = values.impl().branch;
  self.history.leave_base();
}

}  // namespace

const Tensor* base_of(const Tensor& tensor) {
  const Tensor& base = tensor.impl().history.base;
  return base.defined() && base.impl().storage == tensor.impl().storage ? &base : nullptr;
}

void link_views(const Tensor& input, TensorSpan views) {
  if (!is_differentiable(input.dtype())) return;
  const Tensor* inherited = base_of(input);
  const Tensor& base = inherited != nullptr ? *inherited : input;
  const History& source = input.impl().history;
  const bool follows = is_grad_enabled() && (inherited == nullptr || source.follows_base);
  for (const Tensor& view : views) {
    History& history = view.impl().history;
    history.base = base;
    history.base_revision = base.impl().history.revision;
    history.base_placement = inherited != nullptr ? source.base_placement : source.placement;
    history.follows_base = follows;
  }
}

void check_overwrite(std::string_view op, const Tensor& destination, bool gains_gradient) {
  const History& history = destination.impl().history;
  PLAIT_CHECK(!history.is_leaf_requiring_grad && !history.is_variable,
              "{}: a leaf Variable that requires grad is being used in an in-place operation; do "
              "this under no_grad()",
              op);
  const Tensor* base = base_of(destination);
  if (base == nullptr || !(gains_gradient || history.edge || base->requires_grad())) return;
  PLAIT_CHECK(!base->impl().history.is_leaf_requiring_grad && !base->impl().history.is_variable,
              "{}: a view of a leaf Variable that requires grad is being used in an in-place "
              "operation; do this under no_grad()",
              op);
  PLAIT_CHECK(history.follows_base || !history.edge,
              "{}: the result of a custom Function or of a backward hook is a view and is being "
              "modified inplace, which would bypass its gradient; clone() it first",
              op);
  PLAIT_CHECK(history.follows_base,
              "{}: A view was created in no_grad mode and is being modified inplace with grad mode "
              "enabled; do both in the same mode",
              op);
  PLAIT_CHECK(!has_moved(*base, history),
              "{}: cannot record a write to a view whose base has since been resized, or its "
              ".data pointed at other elements of the same storage; take the view again",
              op);
  PLAIT_CHECK(!may_overlap_itself(base->impl().layout),
              "{}: cannot record a write to a view of a tensor that overlaps itself (shape {}, "
              "strides {}); clone() it first",
              op, base->shape(), base->strides());
}

Edge gradient_edge(const Tensor& tensor) {
  Edge edge = origin_of(tensor);
  return is_watched(edge) ? std::move(edge) : Edge();
}

Edge origin_of(const Tensor& tensor) {
  touch_in_trace(tensor);
  const History& history = current_history(tensor);
  if (history.base.defined()) check_up_to_date(tensor, history);
  return history.is_leaf_requiring_grad ? Edge{accumulator_of(tensor)} : history.edge;
}

void set_origin_of_write(const Tensor& tensor, Edge edge) {
  // A view takes its new origin from its base when it is next asked for one.
  const Tensor* base = base_of(tensor);
  if (base == nullptr) return set_origin(tensor, std::move(edge));
  set_origin(*base, edge_after_write(*base, tensor, std::move(edge)));
}

Tensor with_origin(const Tensor& values, Edge edge) {
  Tensor attached = alias(values);
  set_origin(attached, std::move(edge));
  return attached;
}

std::shared_ptr<Node> grad_fn(const Tensor& tensor) {
  const Edge& edge = current_history(tensor).edge;
  return is_watched(edge) ? edge.node : nullptr;
}

bool Tensor::requires_grad() const {
  const History& history = current_history(*this);
  return history.is_leaf_requiring_grad ? autograd::is_watching(0) : is_watched(history.edge);
}

bool Tensor::is_leaf() const {
  const Edge& edge = current_history(*this).edge;
  return !edge || (edge.node->scope() != 0 && !is_watched(edge));
}

const Tensor& Tensor::requires_grad_(bool requires_grad) const {
  touch_in_trace(*this);
  if (!is_leaf()) {
    PLAIT_CHECK(requires_grad,
                "requires_grad_: you can only change requires_grad flags of leaf variables; use "
                "detach() for a result that needs no gradient");
    return *this;
  }
  PLAIT_CHECK(!requires_grad || is_differentiable(dtype()),
              "requires_grad_: only Tensors of floating point dtype can require gradients, but got "
              "{}",
              dtype());
  History& history = impl().history;
  if (history.is_leaf_requiring_grad == requires_grad) return *this;
  PLAIT_CHECK(!is_batched(*this),
              "requires_grad_: cannot be called on a batched tensor; use func.grad within vmap, or "
              "make the input require a gradient outside it");
  // It may have one from a scope that has ended.
  history.edge = {};
  history.is_leaf_requiring_grad = requires_grad;
  // Gradients end at a leaf, so its own views must take it for their base.
  history.leave_base();
  return *this;
}

Tensor Tensor::grad() const {
  release_gradient(*this);
  if (Tracer* tracer = active_tracer()) tracer->read_grad(*this);
  return impl().history.grad;
}

void Tensor::set_grad(const Tensor& grad) const {
  if (grad.defined()) {
    PLAIT_CHECK(!is_same(grad), "grad: a tensor cannot be its own gradient");
    PLAIT_CHECK(grad.shape() == shape() && grad.dtype() == dtype() && grad.device() == device(),
                "grad: expected a {} tensor of shape {} on {}, but got a {} tensor of shape {} on "
                "{}",
                dtype(), shape(), device(), grad.dtype(), grad.shape(), grad.device());
  }
  release_gradient(*this);
  if (Tracer* tracer = active_tracer()) tracer->write_grad(*this);
  impl().history.grad = grad;
  update_accumulator(*this);
}

void Tensor::retain_grad() const {
  PLAIT_CHECK(requires_grad(), "retain_grad: expected a tensor that requires a gradient");
  if (is_leaf()) return;
  touch_in_trace(*this);
  History& history = impl().history;
  history.retains_grad = true;
  history.edge.node->outputs()[history.edge.output].retainer = impl_;
}

bool autograd::retains_grad(const Tensor& tensor) { return tensor.impl().history.retains_grad; }

uint64_t autograd::version_of(const Tensor& tensor) { return tensor.impl().storage->version(); }

const Tensor& Tensor::detach_() const {
  PLAIT_CHECK(base_of(*this) == nullptr || is_leaf(),
              "detach_: can't detach views in-place; use detach() instead");
  touch_in_trace(*this);
  History& history = impl().history;
  // Views made before keep the history they have.
  const uint32_t revision = history.revision;
  set_origin(*this, {});
  history.revision = revision;
  history.is_leaf_requiring_grad = history.retains_grad = history.is_variable = false;
  branch_off(*this, *this);
  history.leave_base();
  return *this;
}

void Tensor::set_data(const Tensor& source) const {
  run_fallible();
  const bool same_kind =
      source.shape() == shape() && source.dtype() == dtype() && source.device() == device();
  PLAIT_CHECK(!requires_grad() || is_differentiable(source.dtype()),
              "data: expected a floating-point tensor for one that requires a gradient, but got {}",
              source.dtype());
  PLAIT_CHECK(same_kind || is_leaf(),
              "data: expected a {} tensor of shape {} on {} for one that is part of a graph, but "
              "got a {} tensor of shape {} on {}",
              dtype(), shape(), device(), source.dtype(), source.shape(), source.device());
  if (same_kind && is_transformed(*this) && top_pushed() != nullptr) {
    // The derivatives that a transform keeps with the storage must stay, as the history does.
    const Tensor kept = [&] {
      const GradMode as_outside(true);
      return clone();
    }();
    const NoGrad no_grad;
    kept.data().copy_(source.detach());
    return point_at(*this, kept, true);
  }
  point_at(*this, source.detach(), same_kind);
}

}  // namespace plait
