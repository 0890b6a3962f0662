#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <string_view>

#include "binder.h"

namespace plait::python {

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

bool is_ndarray(nb::handle object);
bool is_numpy_scalar(nb::handle object);

/// The dtype that matches that of a NumPy array or scalar, in either byte order. Throws TypeError
/// if there is none.
DType numpy_dtype(std::string_view op, nb::handle array);

enum class Sharing : uint8_t { Never, IfPossible };

/// Any NumPy array of numbers as a tensor. If `dtype` is given, the array may also be of a wide
/// unsigned type, which plait lacks.
Tensor convert_ndarray(std::string_view op, nb::handle array, OptionalDType dtype, Sharing sharing);

/// The address of the first element on its device, or 0 on `meta`. Others may write through it.
uintptr_t exposed_address(const Tensor& tensor);

/// A Python object over the tensor's memory, with `__dlpack__` and, on the CPU, the buffer
/// protocol.
nb::object export_array(const Tensor& tensor);

}  // namespace plait::python
