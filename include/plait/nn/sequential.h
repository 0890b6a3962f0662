#pragma once

#include <concepts>
#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "plait/nn/module.h"

namespace plait::nn {

/// Feeds each layer's result to the next. The layers are named "0", "1" and so on.
///
///     nn::Sequential model(nn::Linear(784, 128), nn::ReLU(), nn::Linear(128, 10));
class Sequential : public Layer {
 public:
  /// A lone Sequential is moved, not nested; `append` nests it.
  template <std::derived_from<Layer>... Layers>
  explicit Sequential(Layers... layers) {
    (append(std::move(layers)), ...);
  }

  /// Adds a layer at the end, and returns it.
  template <std::derived_from<Layer> Next>
  Next& append(Next layer) {
    Next& added = register_module(std::to_string(layers_.size()), std::move(layer));
    layers_.push_back(&added);
    return added;
  }

  int64_t size() const { return static_cast<int64_t>(layers_.size()); }
  /// Negative indices count from the end.
  Layer& operator[](int64_t index);

  Tensor forward(const Tensor& input) override;

 private:
  std::vector<Layer*> layers_;
};

}  // namespace plait::nn
