#pragma once

#include <string_view>

#include "core/check.h"
#include "core/dispatch.h"
#include "plait/tensor.h"

// What many ops do about the dtypes of their operands.

namespace plait {

inline void check_floating(std::string_view op, DType dtype) {
  PLAIT_CHECK_AS(NotImplementedError, is_floating_point(dtype),
                 "{}: expected a floating-point dtype, but got {}", op, dtype);
}

inline void check_differentiable(std::string_view op, DType dtype) {
  PLAIT_CHECK_AS(NotImplementedError, is_differentiable(dtype),
                 "{}: expected a floating-point dtype, but got {}", op, dtype);
}

inline void check_not_complex(std::string_view op, DType dtype) {
  PLAIT_CHECK_AS(NotImplementedError, !is_complex(dtype), "{}: expected a real dtype, but got {}",
                 op, dtype);
}

inline void check_same_dtype(std::string_view op, const Tensor& a, const Tensor& b) {
  PLAIT_CHECK(a.dtype() == b.dtype(), "{}: expected tensors of the same dtype, but got {} and {}",
              op, a.dtype(), b.dtype());
}

/// The dtype of sums and products. As in PyTorch it is int64 for integers, but not for uint64,
/// whose upper half would turn negative.
inline DType accumulated_dtype(const Tensor& input) {
  return is_differentiable(input.dtype()) || input.dtype() == DType::UInt64 ? input.dtype()
                                                                            : DType::Int64;
}

/// In the dtype that it computes in. An undefined tensor stays so.
inline Tensor widened(const Tensor& tensor) {
  return tensor.defined() ? tensor.to(compute_dtype(tensor.dtype())) : tensor;
}

}  // namespace plait
