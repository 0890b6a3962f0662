#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "core/fields.h"
#include "core/kernel_type.h"

// Batch norm is four passes over (N, C, ...) tensors. Only vectors of shape (C) go from one to the
// next, so that they can be combined across processes in between. Weight and bias are optional.

namespace plait {

/// Input: x. Outputs: each channel's mean and biased variance.
struct BatchNormStatisticsAttributes {
  static constexpr std::string_view kName = "batch_norm_statistics";

  friend bool operator==(const BatchNormStatisticsAttributes&,
                         const BatchNormStatisticsAttributes&) = default;
};

/// Inputs: x, mean, variance, weight, bias. Output: x, normalized.
struct BatchNormAttributes {
  static constexpr std::string_view kName = "batch_norm";
  double eps = 0;
  PLAIT_FIELDS(BatchNormAttributes, eps)

  std::vector<KernelLoop> as_loops(ViewSpan inputs) const;
  KernelLoop as_device_loop(ViewSpan inputs) const;

  friend bool operator==(const BatchNormAttributes&, const BatchNormAttributes&) = default;
};

/// Inputs: the output's gradient, x, mean, variance. Outputs: the gradients of weight and bias.
struct BatchNormGradientSumsAttributes {
  static constexpr std::string_view kName = "batch_norm_gradient_sums";
  double eps = 0;
  PLAIT_FIELDS(BatchNormGradientSumsAttributes, eps)

  KernelLoop as_device_loop(ViewSpan inputs) const;

  friend bool operator==(const BatchNormGradientSumsAttributes&,
                         const BatchNormGradientSumsAttributes&) = default;
};

/// Inputs: the output's gradient, x, mean, variance, weight, and the gradients of weight and bias.
/// Output: the gradient of x, including the part that flows through the statistics.
struct BatchNormInputGradientAttributes {
  static constexpr std::string_view kName = "batch_norm_input_gradient";
  static constexpr KernelTraits kTraits{.reuses_inputs = true};
  double eps = 0;
  /// The values per channel that the statistics and the sums cover.
  int64_t count = 0;
  PLAIT_FIELDS(BatchNormInputGradientAttributes, eps, count)

  KernelLoop as_device_loop(ViewSpan inputs) const;

  friend bool operator==(const BatchNormInputGradientAttributes&,
                         const BatchNormInputGradientAttributes&) = default;
};

}  // namespace plait
