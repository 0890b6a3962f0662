#include "autograd/hooks.h"

#include <algorithm>
#include <utility>

#include "autograd/accumulate.h"
#include "autograd/history.h"
#include "autograd/scope.h"
#include "core/tracer.h"

namespace plait {
namespace {

uint64_t present_scope() {
  const autograd::GradientScope* scope = autograd::innermost_scope();
  return scope != nullptr ? scope->number() : 0;
}

autograd::HookHandle add(std::shared_ptr<HookList>& list, autograd::GradientHook hook) {
  if (!list) list = std::make_shared<HookList>();
  list->entries.push_back(
      {list->next_id, std::make_shared<autograd::GradientHook>(std::move(hook)), present_scope()});
  return {list, list->next_id++};
}

autograd::HookHandle add_to_leaf(const Tensor& leaf, std::shared_ptr<HookList> History::*list,
                                 autograd::GradientHook hook) {
  autograd::HookHandle handle = add(leaf.impl().history.*list, std::move(hook));
  update_accumulator(leaf);
  return handle;
}

/// A copy, since hooks may add and remove hooks.
std::vector<HookList::Entry> entries_of(const std::shared_ptr<HookList>& list) {
  return list ? list->entries : std::vector<HookList::Entry>();
}

}  // namespace

void autograd::HookHandle::remove() const {
  const std::shared_ptr<HookList> list = list_.lock();
  if (!list) return;
  const auto found = std::ranges::find(list->entries, id_, &HookList::Entry::id);
  if (found == list->entries.end()) return;
  // Freeing the hook runs the user's code, so it waits until the list is whole again.
  const auto removed = std::move(found->hook);
  list->entries.erase(found);
}

autograd::HookHandle autograd::register_hook(const Tensor& tensor, GradientHook hook) {
  PLAIT_CHECK(tensor.requires_grad(),
              "register_hook: cannot register a hook on a tensor that doesn't require gradient");
  touch_in_trace(tensor);
  if (tensor.is_leaf()) return add_to_leaf(tensor, &History::hooks, std::move(hook));
  const Edge edge = gradient_edge(tensor);
  return add(edge.node->outputs()[edge.output].hooks, std::move(hook));
}

autograd::HookHandle autograd::register_post_accumulate_grad_hook(
    const Tensor& leaf, std::function<void(const Tensor&)> hook) {
  return add_post_accumulate_hook(leaf, [hook = std::move(hook)](const Tensor& tensor) {
    hook(tensor);
    return Tensor();
  });
}

autograd::HookHandle add_post_accumulate_hook(const Tensor& leaf, autograd::GradientHook hook) {
  PLAIT_CHECK(leaf.requires_grad() && leaf.is_leaf(),
              "register_post_accumulate_grad_hook: expected a leaf that requires a gradient, but "
              "got {}",
              leaf.is_leaf() ? "one that doesn't require gradient" : "a non-leaf tensor");
  touch_in_trace(leaf);
  return add_to_leaf(leaf, &History::post_accumulate_hooks, std::move(hook));
}

void run_gradient_hooks(const Node& node, size_t output, Tensor& grad,
                        std::optional<uint64_t> scope) {
  const Tensor leaf = node.leaf();
  const Node::Output& wanted = node.outputs()[output];
  for (const auto& entry : entries_of(leaf.defined() ? leaf.impl().history.hooks : wanted.hooks)) {
    if (entry.scope != scope.value_or(0) && entry.scope != scope.value_or(present_scope()))
      continue;
    if (Tensor result = (*entry.hook)(grad); result.defined()) grad = std::move(result);
    PLAIT_CHECK(grad.shape() == wanted.shape && grad.dtype() == wanted.dtype &&
                    grad.device() == wanted.device,
                "backward: expected a hook to give a {} gradient of shape {} on {}, but got a {} "
                "one of shape {} on {}",
                wanted.dtype, wanted.shape, wanted.device, grad.dtype(), grad.shape(),
                grad.device());
  }
}

void run_post_accumulate_hooks(const Tensor& leaf) {
  for (const auto& entry : entries_of(leaf.impl().history.post_accumulate_hooks)) {
    (*entry.hook)(leaf);
  }
  if (const auto listener = leaf.impl().history.listener.lock()) listener->on_accumulated(leaf);
}

}  // namespace plait
