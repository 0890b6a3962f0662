#pragma once

#include <functional>
#include <initializer_list>
#include <optional>
#include <vector>

#include "plait/tensor.h"

namespace plait {

/// A tensor whose values are not yet set.
Tensor empty(const Dims& shape, const TensorOptions& options = {},
             MemoryFormat format = MemoryFormat::Contiguous);
Tensor zeros(const Dims& shape, const TensorOptions& options = {});
Tensor ones(const Dims& shape, const TensorOptions& options = {});
/// Without a dtype, the kind of `value` decides: bool, int64 or the default dtype.
Tensor full(const Dims& shape, Scalar value, const TensorOptions& options = {});

// These take the shape, and whatever `options` leaves open, from `input`.
Tensor empty_like(const Tensor& input, const TensorOptions& options = {},
                  MemoryFormat format = MemoryFormat::Preserve);
Tensor zeros_like(const Tensor& input, const TensorOptions& options = {},
                  MemoryFormat format = MemoryFormat::Preserve);
Tensor ones_like(const Tensor& input, const TensorOptions& options = {},
                 MemoryFormat format = MemoryFormat::Preserve);
Tensor full_like(const Tensor& input, Scalar value, const TensorOptions& options = {},
                 MemoryFormat format = MemoryFormat::Preserve);

/// start, start + step, ... up to but not including `end`.
Tensor arange(Scalar start, Scalar end, Scalar step = 1, const TensorOptions& options = {});
Tensor arange(Scalar end, const TensorOptions& options = {});
/// `steps` evenly spaced values, with both ends.
Tensor linspace(double start, double end, int64_t steps, const TensorOptions& options = {});
/// `base` to the power of each value of `linspace`.
Tensor logspace(double start, double end, int64_t steps, double base = 10,
                const TensorOptions& options = {});
/// Ones on the diagonal of a matrix of zeros. It is square if `columns` is left out.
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
