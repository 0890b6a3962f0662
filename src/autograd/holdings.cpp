#include "autograd/holdings.h"

#include "autograd/hooks.h"
#include "core/tensor_impl.h"

namespace plait {
namespace {

template <typename T>
T& pop(SmallVector<T*, 8>& stack) {
  T* top = stack.back();
  stack.pop_back();
  return *top;
}

}  // namespace

void Holdings::walk(const Tensor& tensor) {
  add(tensor);
  finish();
}

void Holdings::walk(const SharedPart& part) {
  part.tensor != nullptr ? visit(*part.tensor) : visit(*part.node);
  finish();
}

void Holdings::add(const Tensor& tensor) {
  const std::shared_ptr<TensorImpl>& impl = tensor.shared_impl();
  if (impl.use_count() == 1) {
    tensors_.push_back(impl.get());
  } else if (impl) {
    add_shared({.watch = impl, .tensor = impl.get()});
  }
}

void Holdings::add(const Edge& edge) {
  if (edge.node.use_count() == 1) {
    nodes_.push_back(edge.node.get());
  } else if (edge) {
    add_shared({.watch = edge.node, .node = edge.node.get()});
  }
}

void Holdings::finish() {
  while (!tensors_.empty() || !nodes_.empty()) {
    if (!tensors_.empty()) visit(pop(tensors_));
    if (!nodes_.empty()) visit(pop(nodes_));
  }
}

void Holdings::visit(const std::shared_ptr<HookList>& hooks) {
  if (hooks.use_count() != 1) return;
  for (const HookList::Entry& entry : hooks->entries) {
    if (entry.hook.use_count() == 1) add_hook(*entry.hook);
  }
}

void Holdings::visit(const TensorImpl& tensor) {
  if (tensor.host_attributes) add_attributes(tensor.host_attributes.get());
  const History& history = tensor.history;
  visit(history.hooks);
  visit(history.post_accumulate_hooks);
  add(history.edge);
  add(history.grad);
  add(history.base);
}

void Holdings::visit(Node& node) {
  node.show(*this);
  for (const Node::Output& output : node.outputs()) visit(output.hooks);
  for (const Edge& edge : node.edges()) add(edge);
}

}  // namespace plait
