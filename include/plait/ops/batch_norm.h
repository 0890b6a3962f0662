#pragma once

#include "plait/tensor.h"

namespace plait {

struct BatchNormOptions {
  /// Normalizes by the batch's statistics, and moves the running ones towards them.
  bool training = false;
  /// The batch's share in the new running statistics.
  double momentum = 0.1;
  /// Added to the variance.
  double eps = 1e-5;
};

/// (input - mean) / sqrt(variance + eps) * weight + bias, for each channel of an (N, C, ...) input.
/// The other tensors have shape (C), and may be float32 beside an input of a half type. In
/// training the running statistics may both be undefined.
Tensor batch_norm(const Tensor& input, const Tensor& running_mean, const Tensor& running_var,
                  const Tensor& weight = {}, const Tensor& bias = {},
                  const BatchNormOptions& options = {});

}  // namespace plait
