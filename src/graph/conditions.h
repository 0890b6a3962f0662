#pragma once

#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "core/op.h"

// What must be as it was for a trace to apply again.

namespace plait::graph {

/// All that a program can learn of a tensor without reading its values or its address.
struct Signature {
  Dims shape{};
  Dims strides{};
  DType dtype = DType::Float32;
  Device device{};
  std::optional<Format> format{};
  bool requires_grad = false;
  bool is_leaf = true;
  /// Changes whenever a hook is added or removed.
  uint64_t hooks = 0;

  static Signature of(const Tensor& tensor);
  bool matches(const Tensor& tensor) const;
};

/// This thread's settings that change what ops do.
struct Modes {
  bool gradients;
  bool inference;
  std::optional<DType> autocast;
  DType default_dtype;
  std::optional<std::pair<DeviceType, DType>> accelerator_autocast{};

  static Modes current();

  friend bool operator==(const Modes&, const Modes&) = default;
};

/// The modes and the arguments of one call.
class CallPattern {
 public:
  explicit CallPattern(TensorSpan arguments);

  bool matches(TensorSpan arguments) const;
  const Modes& modes() const { return modes_; }

 private:
  Modes modes_ = Modes::current();
  std::vector<Signature> signatures_;
  /// For each argument, the first that is the same tensor.
  std::vector<size_t> twins_;
};

/// Whether this thread is in a state in which compiled functions just call their function: within
/// another trace, or where autograd has to see each op.
bool must_run_eagerly();

}  // namespace plait::graph
