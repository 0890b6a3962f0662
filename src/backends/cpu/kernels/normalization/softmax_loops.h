#pragma once

#include <cstdint>

#include "plait/dtype.h"

namespace plait::cpu {

/// The lanes of the widest vector.
inline constexpr int64_t kSoftmaxLanes = 16;

/// A softmax, or its backward pass, over each row or each column of matrices.
struct SoftmaxMatrix {
  /// float32 or float64.
  DType dtype = DType::Float32;
  bool logarithm = false;
  bool along_rows = false;
  int64_t rows = 0;
  /// At least kSoftmaxLanes, and a multiple of it for a softmax over columns.
  int64_t columns = 0;
  /// From one row to the next, for a softmax over columns.
  int64_t stride = 0;
  /// The input or, in a backward pass, the forward pass's output.
  const void* values = nullptr;
  /// Null in a forward pass.
  const void* grad = nullptr;
  /// Overlaps neither of the others, unless it is one of them in a backward pass.
  void* result = nullptr;
};

void run_softmax(const SoftmaxMatrix& matrix);

}  // namespace plait::cpu
