#pragma once

#include <memory>

#include "autograd/saved_tensor.h"
#include "plait/autograd.h"
#include "plait/function.h"

namespace plait {

/// A tensor or a node that has several owners. This is not one of them.
struct SharedPart {
  std::weak_ptr<const void> watch;
  /// One of the two is null. They are valid while there are owners.
  TensorImpl* tensor = nullptr;
  Node* node = nullptr;

  const void* address() const { return tensor != nullptr ? static_cast<void*>(tensor) : node; }
  int64_t owners() const { return watch.use_count(); }
};

/// Receives the user's code and data that a graph holds. An interpreter finds its cycles this way.
class Holdings {
 public:
  /// Shows what would be freed with this handle or part, and the shared parts where that ends.
  void walk(const Tensor& tensor);
  void walk(const SharedPart& part);

  /// For nodes, to show what they hold beside their edges.
  void add(const Tensor& tensor);
  void add(const Edge& edge);

  virtual void add_hook(autograd::GradientHook& hook) = 0;
  virtual void add_unpacker(Unpacker& unpacker) = 0;
  virtual void add_function(autograd::Function& function) = 0;
  /// A tensor's `host_attributes`.
  virtual void add_attributes(void* attributes) = 0;
  virtual void add_shared(const SharedPart& part) = 0;

 protected:
  ~Holdings() = default;

 private:
  void finish();
  void visit(const std::shared_ptr<HookList>& hooks);
  void visit(const TensorImpl& tensor);
  void visit(Node& node);

  SmallVector<TensorImpl*, 8> tensors_;
  SmallVector<Node*, 8> nodes_;
};

}  // namespace plait
