#pragma once

#include <cstdint>
#include <string_view>

#include "core/fields.h"
#include "core/kernel_type.h"

// Weights and biases are optional. Their gradients have the dtype that the input computes in.

namespace plait {

/// Inputs: x, weight, bias. Output: x, normalized over its last `rank` dimensions.
struct LayerNormAttributes {
  static constexpr std::string_view kName = "layer_norm";
  static constexpr KernelTraits kTraits{.reads_halves = true, .writes_anywhere = true};
  int64_t rank = 1;
  double eps = 0;
  /// Whether the mean is subtracted. RMS norm leaves it in.
  bool centered = true;
  PLAIT_FIELDS(LayerNormAttributes, rank, eps, centered)

  friend bool operator==(const LayerNormAttributes&, const LayerNormAttributes&) = default;
};

/// Inputs: the output's gradient, x, weight. Outputs: the gradients of x, weight and bias.
struct LayerNormBackwardAttributes {
  static constexpr std::string_view kName = "layer_norm_backward";
  static constexpr KernelTraits kTraits{.reads_halves = true, .writes_anywhere = true};
  LayerNormAttributes forward;
  PLAIT_FIELDS(LayerNormBackwardAttributes, forward)

  friend bool operator==(const LayerNormBackwardAttributes&,
                         const LayerNormBackwardAttributes&) = default;
};

/// Inputs: x of shape (N, C, ...) and not empty, weight, bias. Outputs: x normalized, and the mean
/// and the biased variance, of shape (N, groups).
struct GroupNormAttributes {
  static constexpr std::string_view kName = "group_norm";
  int64_t groups = 1;
  double eps = 0;
  PLAIT_FIELDS(GroupNormAttributes, groups, eps)

  friend bool operator==(const GroupNormAttributes&, const GroupNormAttributes&) = default;
};

/// Inputs: the output's gradient, x, weight, mean, variance. Outputs: the gradients of x, weight
/// and bias.
struct GroupNormBackwardAttributes {
  static constexpr std::string_view kName = "group_norm_backward";
  GroupNormAttributes forward;
  PLAIT_FIELDS(GroupNormBackwardAttributes, forward)

  friend bool operator==(const GroupNormBackwardAttributes&,
                         const GroupNormBackwardAttributes&) = default;
};

}  // namespace plait
