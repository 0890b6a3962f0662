#include "autograd/accumulate.h"

#include <mutex>
#include <utility>

#include "autograd/holdings.h"
#include "autograd/hooks.h"
#include "core/host.h"
#include "core/tensor_impl.h"
#include "ops/copy.h"
#include "plait/grad_mode.h"
#include "plait/ops/pointwise.h"

namespace plait {
namespace {

/// It does not own its leaf, whose `grad` leads back here if it was made with `create_graph`.
class AccumulateGrad final : public Node {
 public:
  explicit AccumulateGrad(const Tensor& leaf) : Node({}, {&leaf, 1}), leaf_(leaf.shared_impl()) {}

  std::string name() const override { return "AccumulateGrad"; }
  Tensor leaf() const override { return Tensor(leaf_.lock()); }
  void show(Holdings& holdings) override { holdings.add(kept_); }
  void keep_leaf() { kept_ = leaf(); }

  TensorList backward(std::span<Tensor> grads, std::span<const bool> /*needs*/) override {
    const Tensor tensor = leaf();
    if (!tensor.defined()) return {};
    // The holder may be waiting for the interpreter's lock, so do not wait while holding that.
    std::unique_lock lock(mutex_, std::try_to_lock);
    if (!lock.owns_lock()) host().run_unlocked([&] { lock.lock(); });
    if (!tensor.requires_grad()) return {};
    accumulate_into_grad(tensor, std::move(grads[0]));
    lock.unlock();
    run_post_accumulate_hooks(tensor);
    return {};
  }

 private:
  std::weak_ptr<TensorImpl> leaf_;
  Tensor kept_;
  std::mutex mutex_;
};

bool can_reuse(const Tensor& grad) {
  return !is_grad_enabled() && !grad.requires_grad() && is_sole_owner(grad) &&
         grad.impl().layout.is_dense();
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
  static std::mutex mutex;
  const std::lock_guard lock(mutex);
  std::weak_ptr<Node>& shared = leaf.impl().history.accumulator;
  std::shared_ptr<Node> node = shared.lock();
  if (!node) {
    shared = node = std::make_shared<AccumulateGrad>(leaf);
    keep_leaf_for_hooks(leaf);
  }
  return node;
}

void keep_leaf_for_hooks(const Tensor& leaf) {
  const History& history = leaf.impl().history;
  if (!history.hooks && !history.post_accumulate_hooks) return;
  if (const std::shared_ptr<Node> node = history.accumulator.lock()) {
    static_cast<AccumulateGrad&>(*node).keep_leaf();
  }
}

void accumulate_into_grad(const Tensor& tensor, Tensor grad) {
  PLAIT_CHECK(grad.shape() == tensor.shape() && grad.dtype() == tensor.dtype(),
              "backward: a {} tensor of shape {} has become a {} tensor of shape {} since the "
              "forward pass",
              grad.dtype(), grad.shape(), tensor.dtype(), tensor.shape());
  const Tensor previous = tensor.grad();
  if (!previous.defined()) {
    tensor.set_grad(laid_out_like(tensor, std::move(grad)));
  } else if (is_grad_enabled() || previous.impl().layout.repeats_elements()) {
    tensor.set_grad(previous + grad);
  } else {
    previous.add_(grad);
  }
}

Tensor add_gradients(Tensor a, Tensor b) {
  if (can_reuse(a)) return a.add_(b);
  return can_reuse(b) ? b.add_(a) : a + b;
}

}  // namespace plait
