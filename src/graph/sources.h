#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>

#include "core/op.h"
#include "core/random_stream.h"
#include "plait/generator.h"

// Where a traced function's tensors and random numbers come from.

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
};

/// A tensor that was there before the call.
struct Source {
  enum class Kind : uint8_t { Argument, Captured, Gradient, Numbers };

  Kind kind = Kind::Captured;
  /// An Argument's position, or the source whose `grad` a Gradient is.
  size_t index = 0;
  /// A Captured tensor.
  Tensor tensor{};
  /// Fills Numbers.
  std::function<bool(std::span<double>)> read{};
  Signature signature{};
  int64_t offset = 0;
  std::string name{};

  /// Whether the function found its `grad` before it set any, and the source that this was.
  bool reads_grad = false;
  std::optional<size_t> gradient{};
};

/// One use of a generator.
struct Draw {
  Generator generator;
  /// What it gave in the traced call.
  RandomStream stream;
};

}  // namespace plait::graph
