#pragma once

#include <string_view>

#include "core/check.h"
#include "ops/dtypes.h"
#include "plait/tensor.h"

namespace plait {

inline void check_box_dtype(std::string_view op, DType dtype) {
  check_not_complex(op, dtype);
  // The difference of two corners would wrap around. PyTorch has no arithmetic for these either.
  PLAIT_CHECK(is_signed(dtype) || itemsize(dtype) == 1,
              "{}: expected boxes of a signed or floating-point dtype, but got {}", op, dtype);
}

inline void check_boxes(std::string_view op, const Tensor& boxes) {
  PLAIT_CHECK(boxes.dim() > 0 && boxes.size(-1) == 4,
              "{}: expected boxes of shape (..., 4), but got {}", op, boxes.shape());
  check_box_dtype(op, boxes.dtype());
}

inline void check_box_list(std::string_view op, const Tensor& boxes) {
  PLAIT_CHECK(boxes.dim() == 2 && boxes.size(1) == 4,
              "{}: expected boxes of shape (N, 4), but got {}", op, boxes.shape());
  check_box_dtype(op, boxes.dtype());
}

/// In float32 or float64, since areas overflow the narrower types.
inline Tensor as_wide_floats(const Tensor& boxes) {
  return boxes.dtype() == DType::Float64 ? boxes : boxes.to(DType::Float32);
}

}  // namespace plait
