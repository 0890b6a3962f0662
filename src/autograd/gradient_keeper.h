#pragma once

#include "core/tensor_impl.h"

namespace plait {

/// A listener that may hold a leaf's gradient back, until the program asks for it.
class GradientKeeper : public GradientListener {
 public:
  /// Comes before the leaf's `grad` is read or set.
  virtual void release(const Tensor& leaf) = 0;

 protected:
  ~GradientKeeper() = default;
};

inline void release_gradient(const Tensor& leaf) {
  const std::shared_ptr<GradientListener> listener = leaf.impl().history.listener.lock();
  if (auto* keeper = dynamic_cast<GradientKeeper*>(listener.get())) keeper->release(leaf);
}

}  // namespace plait
