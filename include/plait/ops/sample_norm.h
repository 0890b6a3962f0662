#pragma once

#include <cstdint>
#include <optional>

#include "plait/schema.h"
#include "plait/tensor.h"

// Norms that treat each sample on its own. Weights and biases are optional, and may be float32
// beside an input of a half type.

namespace plait {

/// (input - mean) / sqrt(variance + eps) * weight + bias, over the last dimensions. Those, the
/// weight and the bias have `normalized_shape`.
PLAIT_OP(function, functional, autocast(Float32OnAccelerators))
Tensor layer_norm(const Tensor& input, const Dims& normalized_shape, const Tensor& weight = {},
                  const Tensor& bias = {}, double eps = 1e-5);

/// input / sqrt(mean(input^2) + eps) * weight, over the last dimensions. By default `eps` is the
/// precision of float32, or of float64 for such an input.
PLAIT_OP(function, functional)
Tensor rms_norm(const Tensor& input, const Dims& normalized_shape, const Tensor& weight = {},
                std::optional<double> eps = {});

/// Normalizes each of `num_groups` runs of channels of an (N, C, ...) input. Weight and bias have
/// shape (C).
PLAIT_OP(function, functional, autocast(Float32OnAccelerators))
Tensor group_norm(const Tensor& input, int64_t num_groups, const Tensor& weight = {},
                  const Tensor& bias = {}, double eps = 1e-5);

struct InstanceNormOptions {
  /// Normalizes by the input's statistics, and moves the running ones towards their means.
  bool use_input_stats = true;
  /// The batch's share in the new running statistics.
  double momentum = 0.1;
  double eps = 1e-5;
};

/// Normalizes each channel of each sample of (N, C, ...). The other tensors have shape (C).
PLAIT_OP(functional)
Tensor instance_norm(const Tensor& input, const Tensor& running_mean = {},
                     const Tensor& running_var = {}, const Tensor& weight = {},
                     const Tensor& bias = {}, const InstanceNormOptions& options = {});

/// input / (k + alpha * m)^beta, where m is the mean square of `size` neighbouring channels.
PLAIT_OP(functional)
Tensor local_response_norm(const Tensor& input, int64_t size, double alpha = 1e-4,
                           double beta = 0.75, double k = 1);

}  // namespace plait
