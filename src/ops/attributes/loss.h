#pragma once

#include <cstdint>
#include <string_view>

#include "core/check.h"
#include "core/fields.h"
#include "core/kernel_type.h"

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

  static void check_target(int64_t target, int64_t classes, std::string_view op = kName) {
    PLAIT_CHECK_AS(IndexError, target >= 0 && target < classes,
                   "{}: expected targets in [0, {}), but got {}, which is out of bounds", op,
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

/// The same of scores, whose log-softmax is never stored. Outputs: those of `nll_loss`, and
/// statistics (N, ..., 2), which are whatever the same back end's backward kernel needs.
struct CrossEntropyAttributes {
  static constexpr std::string_view kName = "cross_entropy";
  static constexpr KernelTraits kTraits{.reads_halves = true};
  NllLossAttributes loss;
  PLAIT_FIELDS(CrossEntropyAttributes, loss)

  /// Whether the CPU has kernels for these scores, as for those of a vocabulary.
  static bool has_long_rows(const Dims& shape, const Dims& strides, DType dtype) {
    return shape.rank() == 2 && shape[1] >= 256 && strides[1] == 1 && !is_half(dtype);
  }

  friend bool operator==(const CrossEntropyAttributes&, const CrossEntropyAttributes&) = default;
};

/// Inputs: as for `nll_loss_backward`, and the statistics. Output: the gradient of the scores.
struct CrossEntropyBackwardAttributes {
  static constexpr std::string_view kName = "cross_entropy_backward";
  static constexpr KernelTraits kTraits{
      .reuses_inputs = true, .reads_halves = true, .writes_anywhere = true};
  NllLossAttributes loss;
  PLAIT_FIELDS(CrossEntropyBackwardAttributes, loss)

  friend bool operator==(const CrossEntropyBackwardAttributes&,
                         const CrossEntropyBackwardAttributes&) = default;
};

}  // namespace plait
