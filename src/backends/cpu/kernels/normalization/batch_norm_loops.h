#pragma once

#include <cstdint>

#include "plait/dtype.h"

namespace plait::cpu {

/// A stretch of dense memory in which the channels repeat every `period` elements. So it is a
/// matrix, whose last row may be short, with one channel in each column.
struct ChannelStretch {
  /// float64, float32 or bfloat16. The coefficients of the last are float32.
  DType dtype = DType::Float32;
  int64_t length = 0;
  int64_t period = 0;
  const void* input = nullptr;
  const void* grad = nullptr;
  void* output = nullptr;
  /// `period` values for each of the coefficients that a loop names, one list after the other.
  const void* coefficients = nullptr;
};

// These two add two sums to each column of `sums`, a (2, period) matrix. `work` has room for
// 3 * period doubles.

/// Sums d and d * d, where d = input - pivot. Coefficients: pivot.
void sum_deviations(const ChannelStretch& stretch, double* sums, void* work);
/// Sums grad and grad * (input - mean). Coefficients: mean.
void sum_gradients(const ChannelStretch& stretch, double* sums, void* work);

/// output = (input - mean) * scale + shift. Coefficients: mean, scale, shift.
void normalize(const ChannelStretch& stretch);
/// output = (grad - offset - (input - mean) * slope) * scale. Coefficients: mean, scale, offset,
/// slope.
void project_gradient(const ChannelStretch& stretch);

}  // namespace plait::cpu
