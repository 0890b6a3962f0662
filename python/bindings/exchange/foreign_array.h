#pragma once

#include <string_view>

#include "binder.h"
#include "devices/foreign_array.h"

namespace plait::python {

bool is_ndarray(nb::handle object);
bool is_numpy_scalar(nb::handle object);

/// The dtype that matches that of a NumPy array or scalar, in either byte order. Throws TypeError
/// if there is none.
DType numpy_dtype(std::string_view op, nb::handle array);

enum class Sharing : uint8_t { Never, IfPossible };

/// Any NumPy array of numbers as a tensor. If `dtype` is given, the array may also be of a wide
/// unsigned type, which plait lacks.
Tensor convert_ndarray(std::string_view op, nb::handle array, OptionalDType dtype, Sharing sharing);

/// A Python object over the tensor's memory, with `__dlpack__` and, on the CPU, the buffer
/// protocol.
nb::object export_array(const Tensor& tensor);

}  // namespace plait::python
