#pragma once

#include <cstdint>
#include <string_view>

#include "core/check.h"
#include "core/fields.h"

namespace plait {

/// Inputs: log-probabilities (N, C, ...), targets (N, ...) and optional class weights (C).
/// Outputs: the loss, and the sum of the targets' weights.
struct NllLossAttributes {
  static constexpr std::string_view kName = "nll_loss";
  int64_t ignore_index = 0;
  /// Whether the losses are summed.
  bool reduces = false;
  /// Whether that sum is divided by the sum of the weights.
  bool averages = false;
  PLAIT_FIELDS(NllLossAttributes, ignore_index, reduces, averages)

  static void check_target(int64_t target, int64_t classes) {
    PLAIT_CHECK_AS(IndexError, target >= 0 && target < classes,
                   "nll_loss: expected targets in [0, {}), but got {}, which is out of bounds",
                   classes, target);
  }

  friend bool operator==(const NllLossAttributes&, const NllLossAttributes&) = default;
};

/// Inputs: those of the forward pass, of which the first gives only its shape and layout, then the
/// loss's gradient and the sum of the weights. Output: the gradient of the log-probabilities.
struct NllLossBackwardAttributes {
  static constexpr std::string_view kName = "nll_loss_backward";
  NllLossAttributes forward;
  PLAIT_FIELDS(NllLossBackwardAttributes, forward)

  friend bool operator==(const NllLossBackwardAttributes&,
                         const NllLossBackwardAttributes&) = default;
};

}  // namespace plait
