#pragma once

#include <cstdint>
#include <string_view>

#include "core/fields.h"
#include "plait/dims.h"

namespace plait {

/// The inputs are (T, N, C) log-probabilities, and a vector of integer labels that the kernel
/// checks. The outputs are the N losses and, if asked for, each one's gradient as (T, N, C).
struct CtcAttributes {
  static constexpr std::string_view kName = "ctc_loss";
  /// For each sample: how many steps it has, and where its labels lie.
  Dims steps;
  Dims first_labels;
  Dims label_counts;
  int64_t blank = 0;
  /// Makes an infinite loss and its gradient zero.
  bool zero_infinity = false;
  bool with_gradient = false;
  PLAIT_FIELDS(CtcAttributes, steps, first_labels, label_counts, blank, zero_infinity,
               with_gradient)

  bool operator==(const CtcAttributes&) const = default;
};

}  // namespace plait
