#pragma once

#include "plait/schema.h"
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
/// The other tensors have shape (C), and may be float32 beside an input of a half type. In training
/// the statistics are the batch's, and the running ones, which are then optional, move towards them
/// by the share `momentum`.
PLAIT_OP(functional,
         "batch_norm(input, running_mean?, running_var?, weight=None, bias=None, training=False, "
         "momentum=0.1, eps=1e-5)")
Tensor batch_norm(const Tensor& input, const Tensor& running_mean, const Tensor& running_var,
                  const Tensor& weight = {}, const Tensor& bias = {},
                  const BatchNormOptions& options = {});

}  // namespace plait
