#pragma once

// A safetensors file has no views, so the structure describes them over tensors that it does store.

#include <cstddef>
#include <vector>

#include "core/layout.h"
#include "plait/tensor.h"

namespace plait::io {

/// Tensors that share memory.
struct Family {
  struct View {
    size_t tensor;
    /// Over the base's elements in row-major order.
    Layout layout;
  };

  /// One of the tensors if that holds all the others. If not, a new vector, with zeros wherever
  /// none of them lies.
  Tensor base;
  /// All but the base.
  std::vector<View> views{};
};

/// `tensors` are distinct, and a View names one by its place there.
std::vector<Family> find_families(const std::vector<Tensor>& tensors);

/// The inverse of a View. Throws unless it lies within `base`, which is contiguous.
Tensor view_of(const Tensor& base, Layout layout);

}  // namespace plait::io
