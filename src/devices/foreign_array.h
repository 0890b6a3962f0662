#pragma once

// Memory that is exchanged with other libraries.

#include <cstddef>
#include <memory>
#include <string_view>

#include "plait/tensor.h"

namespace plait {

/// Memory that another library owns, in a layout that a tensor may not be able to have.
struct ForeignArray {
  std::byte* data = nullptr;
  Device device{};
  DType dtype = DType::Float32;
  Dims shape;
  Dims byte_strides;
  bool writable = true;
  /// Keeps the memory alive. Any thread may drop it.
  std::shared_ptr<void> owner;

  /// What a tensor cannot express, such as "a negative stride", or nothing.
  std::string_view layout_obstacle() const;
  bool can_share() const { return layout_obstacle().empty(); }

  /// A tensor over this memory, read-only if that is. The layout must have no obstacle.
  Tensor share() const;
  Tensor copy() const;
};

/// The address of the first element on its device, or 0 on `meta`. Others may write through it.
uintptr_t exposed_address(const Tensor& tensor);

}  // namespace plait
