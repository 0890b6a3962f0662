#pragma once

#include <string_view>

#include "core/op.h"
#include "plait/tensor.h"

namespace plait {

/// A differentiable copy of `input` in another layout or dtype, on the same device.
Tensor copy_as(const Tensor& input, ResultSpec result);

/// `input` on a device, in a dtype and a format. Without `copy`, it is itself if it complies.
Tensor convert(const Tensor& input, Device device, DType dtype, MemoryFormat format, bool copy,
               bool non_blocking);

/// `options`, with the dtype and the device of `model` where it has none.
TensorOptions options_like(const Tensor& model, const TensorOptions& options);

/// The layout of a new tensor that is like `model`, in `format`.
Layout layout_like(std::string_view op, const Tensor& model, MemoryFormat format);

/// Throws if `value` would overflow in `dtype`.
void check_fits(std::string_view op, Scalar value, DType dtype);

/// The same for a number, and for a tensor throws unless it is 0-d.
void check_fill_value(std::string_view op, const Operand& value, DType dtype);

/// An element of `dtype` as a kernel's attribute. Saved graphs and plug-ins hold no integer beyond
/// int64, so one of an unsigned dtype becomes the int64 with its bits.
Scalar as_attribute(Scalar value, DType dtype);

}  // namespace plait
