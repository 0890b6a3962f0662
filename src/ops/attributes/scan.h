#pragma once

#include <cstdint>
#include <string_view>

#include "core/fields.h"

namespace plait {

/// One input, of numbers. Element i of the output combines elements 0 to i along `dim`, or with
/// `reversed` those from i on.
struct ScanAttributes {
  static constexpr std::string_view kName = "scan";

  enum class Combine : uint8_t { Sum, Product, LogSumExp };

  int64_t dim = 0;
  Combine combine = Combine::Sum;
  bool reversed = false;
  PLAIT_FIELDS(ScanAttributes, dim, combine, reversed)

  bool operator==(const ScanAttributes&) const = default;
};

/// The inputs are `terms`, and `links` with one element less along `dim`, both float32 or float64.
/// The output is y[i] = terms[i] + links[i - 1] * y[i - 1], or with `reversed`
/// y[i] = terms[i] + links[i] * y[i + 1].
struct RecurrenceAttributes {
  static constexpr std::string_view kName = "recurrence";
  int64_t dim = 0;
  bool reversed = false;
  PLAIT_FIELDS(RecurrenceAttributes, dim, reversed)

  bool operator==(const RecurrenceAttributes&) const = default;
};

/// One input. The outputs are the extreme values so far along `dim`, and their last int64
/// positions. NaN is more extreme than any number.
struct RunningExtremeAttributes {
  static constexpr std::string_view kName = "running_extreme";
  int64_t dim = 0;
  bool largest = true;
  PLAIT_FIELDS(RunningExtremeAttributes, dim, largest)

  bool operator==(const RunningExtremeAttributes&) const = default;
};

}  // namespace plait
