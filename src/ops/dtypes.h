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

inline void check_same_dtype(std::string_view op, const Tensor& a, const Tensor& b) {
  PLAIT_CHECK(a.dtype() == b.dtype(), "{}: expected tensors of the same dtype, but got {} and {}",
              op, a.dtype(), b.dtype());
}

/// In the dtype that it computes in. An undefined tensor stays so.
inline Tensor widened(const Tensor& tensor) {
  return tensor.defined() ? tensor.to(compute_dtype(tensor.dtype())) : tensor;
}

}  // namespace plait
