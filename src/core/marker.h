#pragma once

#include <atomic>
#include <span>
#include <string_view>

#include "plait/tensor.h"

namespace plait {

/// Keeps marks on tensors that spread to whatever is computed from them. Its interceptor sees the
/// ops, and this is told of the steps that are none.
class Marker {
 public:
  /// `result` is a new tensor over the storage of `source`.
  virtual void alias(const Tensor& source, const Tensor& result) = 0;
  /// Autograd is about to record a custom function as one step. This throws to refuse it.
  virtual void check_function(std::string_view name, std::span<const Tensor> inputs,
                              std::span<const Tensor> outputs) = 0;
  virtual void clear(const Tensor& tensor) = 0;

 protected:
  ~Marker() = default;
};

/// Null while no tensor has a mark, so that other programs pay one load.
inline std::atomic<Marker*> active_marker = nullptr;

}  // namespace plait
