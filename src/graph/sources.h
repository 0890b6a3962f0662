#pragma once

#include <functional>
#include <memory>
#include <span>
#include <string>

#include "core/random_stream.h"
#include "graph/conditions.h"
#include "plait/generator.h"

// Where a traced function's tensors and random numbers come from.

namespace plait::graph {

/// A tensor that was there before the call.
struct Source {
  enum class Kind : uint8_t { Argument, Captured, Gradient, Numbers };

  Kind kind = Kind::Captured;
  /// An Argument's position, or the source whose `grad` a Gradient is.
  size_t index = 0;
  /// A Captured tensor. For an Argument or a Gradient, the very tensor that it must be, if the
  /// function also reaches that in another way.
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

/// State of C++ objects that the function read.
struct Watch {
  std::weak_ptr<void> owner;
  std::function<bool()> holds;
};

}  // namespace plait::graph
