#pragma once

#include <cstdint>
#include <string_view>

#include "core/fields.h"
#include "core/kernel_type.h"

namespace plait {

/// One input of rank 1 or more, and one output of its shape.
struct SoftmaxAttributes {
  static constexpr std::string_view kName = "softmax";
  static constexpr KernelTraits kTraits{.reads_halves = true, .writes_anywhere = true};
  int64_t dim = 0;
  bool logarithm = false;
  PLAIT_FIELDS(SoftmaxAttributes, dim, logarithm)

  friend bool operator==(const SoftmaxAttributes&, const SoftmaxAttributes&) = default;
};

/// Inputs: the output's gradient, and the output. Output: the gradient of the input, which may be
/// the very elements of either. That pays, as a loss's gradients come at the peak of a step.
struct SoftmaxBackwardAttributes {
  static constexpr std::string_view kName = "softmax_backward";
  static constexpr KernelTraits kTraits{
      .reuses_inputs = true, .reads_halves = true, .writes_anywhere = true};
  SoftmaxAttributes forward;
  PLAIT_FIELDS(SoftmaxBackwardAttributes, forward)

  friend bool operator==(const SoftmaxBackwardAttributes&,
                         const SoftmaxBackwardAttributes&) = default;
};

}  // namespace plait
