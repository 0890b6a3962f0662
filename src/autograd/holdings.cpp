#include "autograd/holdings.h"

#include "autograd/hooks.h"
#include "core/tensor_impl.h"

namespace plait {
namespace {

class Walk {
 public:
  explicit Walk(Holdings& holdings) : holdings_(holdings) {}

  void from(const Tensor& tensor) {
    reach(tensor);
    while (!tensors_.empty() || !nodes_.empty()) {
      if (!tensors_.empty()) visit(pop(tensors_)->history);
      if (!nodes_.empty()) visit(*pop(nodes_));
    }
  }

 private:
  template <typename T>
  static T* pop(SmallVector<T*, 8>& stack) {
    T* top = stack.back();
    stack.pop_back();
    return top;
  }

  void reach(const Tensor& tensor) {
    if (tensor.shared_impl().use_count() == 1) tensors_.push_back(&tensor.impl());
  }

  void reach(const Edge& edge) {
    if (edge.node.use_count() == 1) nodes_.push_back(edge.node.get());
  }

  void visit(const std::shared_ptr<HookList>& hooks) {
    if (hooks.use_count() != 1) return;
    for (const HookList::Entry& entry : hooks->entries) {
      if (entry.hook.use_count() == 1) holdings_.add(*entry.hook);
    }
  }

  void visit(const History& history) {
    visit(history.hooks);
    visit(history.post_accumulate_hooks);
    reach(history.edge);
    reach(history.grad);
    reach(history.base);
  }

  void visit(Node& node) {
    node.show(holdings_);
    for (const Node::Output& output : node.outputs()) visit(output.hooks);
    for (const Edge& edge : node.edges()) reach(edge);
    if (const Tensor* leaf = node.leaf()) reach(*leaf);
  }

  Holdings& holdings_;
  SmallVector<TensorImpl*, 8> tensors_;
  SmallVector<Node*, 8> nodes_;
};

}  // namespace

void show_holdings(const Tensor& tensor, Holdings& holdings) { Walk(holdings).from(tensor); }

}  // namespace plait
