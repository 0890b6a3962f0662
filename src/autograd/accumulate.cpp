#include "autograd/accumulate.h"

#include <mutex>
#include <utility>

#include "autograd/holdings.h"
#include "autograd/hooks.h"
#include "core/host.h"
#include "core/interceptor.h"
#include "core/tensor_impl.h"
#include "ops/creation/copy.h"
#include "ops/indexing/used_rows.h"
#include "ops/transform_rules.h"
#include "plait/grad_mode.h"
#include "plait/ops/pointwise.h"

namespace plait {
namespace {

/// Guards every tensor's `History::accumulator`.
std::mutex accumulators_mutex;

bool can_add_into(const Tensor& grad) {
  return !is_grad_enabled() && !grad.impl().layout.repeats_elements();
}

/// It owns its leaf, except while the leaf's `grad` has a history, which may lead back here. It
/// then owns only the values of that `grad`. A leaf with hooks is always owned, as they must run.
class AccumulateGrad final : public Node {
 public:
  explicit AccumulateGrad(const Tensor& leaf) : Node({}, {&leaf, 1}), leaf_(leaf.shared_impl()) {
    hold(leaf);
  }

  std::string name() const override { return "AccumulateGrad"; }
  Tensor leaf() const override { return Tensor(leaf_.lock()); }
  void show(Holdings& holdings) override { holdings.add(held_); }

  void hold(const Tensor& leaf) {
    const History& history = leaf.impl().history;
    const bool has_hooks = history.hooks || history.post_accumulate_hooks;
    if (!has_hooks && history.grad.defined() && history.grad.impl().history.edge) {
      held_ = history.grad.detach();
    } else if (held_.shared_impl() != leaf.shared_impl()) {
      held_ = leaf;
    }
  }

  TensorList backward(std::span<Tensor> grads, std::span<const bool> /*needs*/) override {
    const Tensor tensor = leaf();
    // The holder may be waiting for the interpreter's lock, so do not wait while holding that.
    std::unique_lock lock(mutex_, std::try_to_lock);
    if (!lock.owns_lock()) host().run_unlocked([&] { lock.lock(); });
    if (!tensor.defined()) {
      add_without_leaf(grads[0]);
      return {};
    }
    if (!tensor.requires_grad()) return {};
    accumulate_into_grad(tensor, std::move(grads[0]));
    lock.unlock();
    run_post_accumulate_hooks(tensor);
    return {};
  }

 private:
  /// Others may still read the `grad` of a leaf that is gone, until a sum replaces it.
  void add_without_leaf(const Tensor& grad) {
    if (held_.defined() && can_add_into(held_)) {
      held_.add_(grad);
    } else {
      held_ = Tensor();
    }
  }

  std::weak_ptr<TensorImpl> leaf_;
  Tensor held_;
  std::mutex mutex_;
};

bool can_reuse(const Tensor& grad) {
  return !is_grad_enabled() && !grad.requires_grad() && is_sole_owner(grad) &&
         top_pushed() == nullptr && grad.impl().layout.is_dense();
}

/// Optimizers walk a parameter and its gradient together, so both get the same strides.
Tensor laid_out_like(const Tensor& tensor, Tensor grad) {
  const Layout& model = tensor.impl().layout;
  Layout wanted{model.shape, model.strides};
  if (!model.is_dense()) wanted = Layout::contiguous(model.shape);
  // A slice of a larger gradient is copied, so that the rest can be freed.
  const auto bytes = static_cast<size_t>(grad.numel() * itemsize(grad.dtype()));
  if (can_reuse(grad) && grad.impl().layout.addresses_same_elements(wanted) &&
      grad.impl().storage->bytes() == bytes) {
    return alias(grad, std::move(wanted));
  }
  return copy_as(grad, {std::move(wanted), grad.dtype()});
}

}  // namespace

std::shared_ptr<Node> accumulator_of(const Tensor& leaf) {
  const std::lock_guard lock(accumulators_mutex);
  std::weak_ptr<Node>& shared = leaf.impl().history.accumulator;
  std::shared_ptr<Node> node = shared.lock();
  if (!node) shared = node = std::make_shared<AccumulateGrad>(leaf);
  return node;
}

void update_accumulator(const Tensor& leaf) {
  std::unique_lock lock(accumulators_mutex);
  const std::shared_ptr<Node> node = leaf.impl().history.accumulator.lock();
  // Freeing a tensor may need the interpreter's lock.
  lock.unlock();
  if (node) static_cast<AccumulateGrad&>(*node).hold(leaf);
}

void accumulate_into_grad(const Tensor& tensor, Tensor grad) {
  PLAIT_CHECK(grad.shape() == tensor.shape() && grad.dtype() == tensor.dtype(),
              "backward: a {} tensor of shape {} has become a {} tensor of shape {} since the "
              "forward pass",
              grad.dtype(), grad.shape(), tensor.dtype(), tensor.shape());
  // Only a gradient that is to be differentiated keeps its tangent.
  if (is_transformed(grad) && !is_grad_enabled()) grad = grad.detach();
  const Tensor previous = tensor.grad();
  if (!previous.defined()) {
    tensor.set_grad(laid_out_like(tensor, std::move(grad)));
  } else if (can_add_into(previous)) {
    if (!add_used_rows(previous, grad)) previous.add_(grad);
  } else {
    tensor.set_grad(previous + grad);
  }
}

Tensor add_gradients(Tensor a, Tensor b) {
  if (can_reuse(a)) return add_used_rows(a, b) ? a : a.add_(b);
  return can_reuse(b) ? b.add_(a) : a + b;
}

}  // namespace plait
