#pragma once

#include <cstdint>
#include <functional>
#include <initializer_list>
#include <limits>
#include <type_traits>
#include <utility>

#include "plait/lazy.h"

namespace plait {

struct CompileOptions {
  /// Throws where the function reads a value that it has computed, which would end a graph.
  bool fullgraph = false;
  /// The most graphs that are kept for the function. The one used least recently makes room.
  int64_t cache_size = std::numeric_limits<int64_t>::max();
};

/// For plait's own use: the mode in which a new compiled function runs.
Lazy::Mode mode_for(const CompileOptions& options);

/// What `compile` returns. Any thread may call it.
template <typename Function>
class Compiled {
 public:
  Compiled(Function function, const CompileOptions& options)
      : function_(std::move(function)), mode_(mode_for(options)) {}

  template <typename... Arguments>
  decltype(auto) operator()(Arguments&&... arguments) {
    const Lazy lazy(mode_);
    return function_(std::forward<Arguments>(arguments)...);
  }
  /// For a list of tensors in braces.
  template <typename Item>
  decltype(auto) operator()(std::initializer_list<Item> arguments) {
    const Lazy lazy(mode_);
    return function_(arguments);
  }

 private:
  Function function_;
  Lazy::Mode mode_;
};

/// Has each call of `function` run within a `Lazy` scope, so that its kernels are fused:
///
///     auto step = compile([&](const Tensor& x, const Tensor& y) {
///       optimizer.zero_grad();
///       const Tensor loss = cross_entropy(model(x), y);
///       loss.backward();
///       optimizer.step();
///       return loss;
///     });
///
/// A module is held by reference.
template <typename Function>
auto compile(Function&& function, const CompileOptions& options = {}) {
  using Plain = std::decay_t<Function>;
  if constexpr (std::is_constructible_v<Plain, Function>) {
    return Compiled<Plain>(std::forward<Function>(function), options);
  } else {
    return Compiled(std::ref(function), options);
  }
}

/// Drops the graphs that `compile` and `Lazy` keep, and the weights that have been packed for them.
void clear_graph_cache();

}  // namespace plait
