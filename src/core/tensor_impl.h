#pragma once

#include <cstdint>
#include <memory>
#include <utility>

#include "core/layout.h"
#include "core/node.h"
#include "core/storage.h"
#include "plait/tensor.h"

namespace plait {

/// Hears from a leaf whenever a backward pass has added to its gradient. Unlike a hook, it does
/// nothing that a graph could not repeat.
class GradientListener {
 public:
  virtual void on_accumulated(const Tensor& leaf) = 0;

 protected:
  ~GradientListener() = default;
};

/// A tensor's place in the backward graph. Only floating-point and complex tensors have any.
struct History {
  /// Where its gradient goes, unless it is a leaf.
  Edge edge;
  /// Counts changes to this history, by which the tensor's views see that theirs is out of date.
  uint32_t revision = 0;
  /// Counts the times that `set_data` pointed the tensor at other elements.
  uint32_t placement = 0;

  bool is_leaf_requiring_grad = false;
  bool retains_grad = false;
  /// Whether a `func::grad` that is running differentiates by it, which makes it a leaf to that.
  bool is_variable = false;
  Tensor grad;
  std::weak_ptr<Node> accumulator;
  /// A leaf's hooks. Those of other tensors are on their node.
  std::shared_ptr<HookList> hooks;
  std::shared_ptr<HookList> post_accumulate_hooks;
  std::weak_ptr<GradientListener> listener;

  /// For a view: the tensor that is no view itself, and its revision that `edge` reflects.
  Tensor base;
  uint32_t base_revision = 0;
  uint32_t base_placement = 0;
  /// A view made with gradients off, or by a custom function, is no part of its base's graph.
  bool follows_base = false;

  void leave_base() {
    base = Tensor();
    follows_base = false;
  }
};

/// What the handles to one tensor share.
class TensorImpl {
 public:
  TensorImpl(std::shared_ptr<Storage> memory, Layout where, DType type)
      : storage(std::move(memory)), layout(std::move(where)), dtype(type) {}

  std::shared_ptr<Storage> storage;
  Layout layout;
  DType dtype;
  /// Set for `data()` and its views, whose writes leave the storage's version alone.
  bool hides_writes = false;
  /// A tensor and its views have one branch, and `detach()` starts another. Those of one storage
  /// share values, but not what a transform knows of their derivatives.
  uint64_t branch = 0;
  History history;
  /// The interpreter's object for this tensor, if it has one. It is not owned.
  void* host_object = nullptr;
  /// Whether that object leaves its attributes here for the next one, and those that it left.
  bool keeps_host_attributes = false;
  std::shared_ptr<void> host_attributes;
};

/// A new tensor over the storage of `tensor`, outside any graph.
Tensor alias(const Tensor& tensor, Layout layout);
/// Unlike `detach()`, it keeps what the transforms know of the values.
inline Tensor alias(const Tensor& tensor) { return alias(tensor, tensor.impl().layout); }

/// Starts a new branch with `detached`, and tells this thread's transforms that it left `source`'s.
void branch_off(const Tensor& source, const Tensor& detached);

/// Whether no other handle or tensor can see this one's memory, so that it may be reused.
bool is_sole_owner(const Tensor& tensor);

}  // namespace plait
