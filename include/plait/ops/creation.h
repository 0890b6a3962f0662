#pragma once

#include <functional>
#include <initializer_list>
#include <optional>
#include <vector>

#include "plait/schema.h"
#include "plait/tensor.h"

namespace plait {

/// A tensor whose values are not yet set.
PLAIT_OP(function, deciding_out, "empty(*size, **options, memory_format=None)")
Tensor empty(const Dims& shape, const TensorOptions& options = {},
             MemoryFormat format = MemoryFormat::Contiguous);

/// A tensor of zeros.
PLAIT_OP(function, deciding_out, "zeros(*size, **options, memory_format=None)")
Tensor zeros(const Dims& shape, const TensorOptions& options = {},
             MemoryFormat format = MemoryFormat::Contiguous);

/// A tensor of ones.
PLAIT_OP(function, deciding_out, "ones(*size, **options, memory_format=None)")
Tensor ones(const Dims& shape, const TensorOptions& options = {},
            MemoryFormat format = MemoryFormat::Contiguous);

/// One value everywhere. Without a dtype, its kind decides: bool, int64, the default dtype or
/// the complex one of that.
PLAIT_OP(function, deciding_out, "full(size, fill_value, **options)")
Tensor full(const Dims& shape, const Operand& value, const TensorOptions& options = {});

/// `empty` with the input's shape, and by default its dtype and device.
PLAIT_OP(function)
Tensor empty_like(const Tensor& input, const TensorOptions& options = {},
                  MemoryFormat format = MemoryFormat::Preserve);

/// `zeros` with the input's shape, and by default its dtype and device.
PLAIT_OP(function)
Tensor zeros_like(const Tensor& input, const TensorOptions& options = {},
                  MemoryFormat format = MemoryFormat::Preserve);

/// `ones` with the input's shape, and by default its dtype and device.
PLAIT_OP(function)
Tensor ones_like(const Tensor& input, const TensorOptions& options = {},
                 MemoryFormat format = MemoryFormat::Preserve);

/// `full` with the input's shape, and by default its dtype and device.
PLAIT_OP(function, "full_like(input, fill_value, **options, memory_format=None)")
Tensor full_like(const Tensor& input, const Operand& value, const TensorOptions& options = {},
                 MemoryFormat format = MemoryFormat::Preserve);

/// `empty`, by default with the input's dtype and device.
PLAIT_OP(method, "new_empty(input, *size, **options)")
Tensor new_empty(const Tensor& input, const Dims& shape, const TensorOptions& options = {});

/// `zeros`, by default with the input's dtype and device.
PLAIT_OP(method, "new_zeros(input, *size, **options)")
Tensor new_zeros(const Tensor& input, const Dims& shape, const TensorOptions& options = {});

/// `ones`, by default with the input's dtype and device.
PLAIT_OP(method, "new_ones(input, *size, **options)")
Tensor new_ones(const Tensor& input, const Dims& shape, const TensorOptions& options = {});

/// `full`, by default with the input's dtype and device.
PLAIT_OP(method, "new_full(input, size, fill_value, **options)")
Tensor new_full(const Tensor& input, const Dims& shape, const Operand& value,
                const TensorOptions& options = {});

/// start, start + step, ... up to but not including `end`.
PLAIT_OP(function, deciding_out)
PLAIT_OP(function, deciding_out, "arange(end, *, step=1, **options)", start = 0)
Tensor arange(Scalar start, Scalar end, Scalar step = 1, const TensorOptions& options = {});
Tensor arange(Scalar end, const TensorOptions& options = {});

/// `steps` evenly spaced values, with both ends.
PLAIT_OP(function, deciding_out)
Tensor linspace(double start, double end, int64_t steps, const TensorOptions& options = {});

/// `base` to the power of each value of `linspace`.
PLAIT_OP(function, deciding_out)
Tensor logspace(double start, double end, int64_t steps, double base = 10,
                const TensorOptions& options = {});

/// Ones on the diagonal of a matrix of zeros. It is square if the second size is left out.
PLAIT_OP(function, deciding_out, "eye(n, m=None, **options)")
Tensor eye(int64_t rows, std::optional<int64_t> columns = {}, const TensorOptions& options = {});

/// Wraps host memory without copying it. Strides count elements; left out, they are row-major.
/// `release` is called when the last tensor over the memory is gone, and not if this call throws.
Tensor from_blob(void* data, const Dims& shape, DType dtype,
                 const std::optional<Dims>& strides = std::nullopt,
                 std::function<void()> release = {});

/// A copy of `input` outside any graph, converted as `options` asks.
Tensor tensor(const Tensor& input, const TensorOptions& options = {});

/// A 1-D copy of `values`. Without a dtype it has that of `T`.
template <typename T>
Tensor tensor(std::initializer_list<T> values, const TensorOptions& options = {}) {
  return tensor(from_blob(const_cast<T*>(values.begin()), values.size(), dtype_of<T>()), options);
}
template <typename T>
Tensor tensor(const std::vector<T>& values, const TensorOptions& options = {}) {
  return tensor(from_blob(const_cast<T*>(values.data()), values.size(), dtype_of<T>()), options);
}

}  // namespace plait
