#pragma once

#include <concepts>
#include <cstdint>
#include <functional>
#include <memory>
#include <type_traits>
#include <utility>
#include <vector>

#include "plait/tensor.h"

namespace plait {

using TensorFunction = std::function<std::vector<Tensor>(const std::vector<Tensor>&)>;

struct CompileOptions {
  /// Throws, instead of warning and running eagerly, if the function cannot become one graph.
  bool fullgraph = false;
  /// The most graphs that are kept. The one that was used least recently makes room.
  int64_t cache_size = 64;
};

/// The graphs of one function. Any thread may use it.
class GraphCache {
 public:
  explicit GraphCache(const CompileOptions& options);

  /// Runs a graph that applies, or else `function`, of which it makes one.
  std::vector<Tensor> call(const TensorFunction& function, const std::vector<Tensor>& arguments);

 private:
  class State;
  std::shared_ptr<State> state_;
};

/// What `compile` returns. Its copies share their graphs.
template <typename Function>
class Compiled {
 public:
  Compiled(Function function, const CompileOptions& options)
      : function_(std::move(function)), cache_(options) {}

  template <std::same_as<Tensor>... Tensors>
  auto operator()(const Tensors&... arguments) {
    return call(
        {arguments...}, [&]<size_t... kPlaces>(std::index_sequence<kPlaces...>) {
          return [this]([[maybe_unused]] const std::vector<Tensor>& given) {
            return function_(given[kPlaces]...);
          };
        }(std::index_sequence_for<Tensors...>()));
  }
  auto operator()(const std::vector<Tensor>& arguments) {
    return call(arguments, [this](const auto& given) { return function_(given); });
  }

 private:
  auto call(const std::vector<Tensor>& arguments, const auto& invoke) {
    using Result = decltype(invoke(arguments));
    std::vector<Tensor> results = cache_.call(
        [&](const std::vector<Tensor>& given) {
          std::vector<Tensor> listed;
          if constexpr (std::is_void_v<Result>) {
            invoke(given);
          } else if constexpr (std::is_same_v<Result, Tensor>) {
            listed.push_back(invoke(given));
          } else {
            listed = invoke(given);
          }
          return listed;
        },
        arguments);
    if constexpr (std::is_same_v<Result, Tensor>) {
      return results[0];
    } else if constexpr (!std::is_void_v<Result>) {
      return results;
    }
  }

  Function function_;
  GraphCache cache_;
};

/// Makes one graph of all that `function` does to tensors, and runs that in its place:
///
///     auto step = compile([&](const Tensor& x, const Tensor& y) {
///       optimizer.zero_grad();
///       const Tensor loss = cross_entropy(model(x), y);
///       loss.backward();
///       optimizer.step();
///       return loss;
///     });
///
/// It takes tensors or a vector of them, and returns nothing, a tensor or a vector of them. A
/// module is held by reference. docs/compile.md says which state is watched, and which is frozen.
template <typename Function>
auto compile(Function&& function, const CompileOptions& options = {}) {
  using Plain = std::decay_t<Function>;
  if constexpr (std::is_constructible_v<Plain, Function>) {
    return Compiled<Plain>(std::forward<Function>(function), options);
  } else {
    return Compiled(std::ref(function), options);
  }
}

}  // namespace plait
