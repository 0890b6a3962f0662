#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <optional>
#include <string_view>

#include "core/fields.h"
#include "core/layout.h"
#include "ops/attributes/part.h"

namespace plait {

/// What one output reads along one axis: `taps` elements from `start` on, `dilation` apart.
struct PoolWindow {
  int64_t start = 0;
  int64_t taps = 0;
  /// With those that fall into the padding.
  int64_t padded_taps = 0;
};

/// One spatial dimension of a pooling. No window is empty.
struct PoolAxis {
  int64_t input = 1;
  int64_t output = 1;
  /// Spreads the windows evenly, in place of the four numbers below.
  bool adaptive = false;
  int64_t kernel = 1;
  int64_t stride = 1;
  int64_t padding = 0;
  int64_t dilation = 1;
  AxisPart part{};
  PLAIT_FIELDS(PoolAxis, input, output, adaptive, kernel, stride, padding, dilation, part)

  PoolWindow window(int64_t index) const {
    if (!part.is_whole()) {
      PoolWindow shifted = part.whole_of(*this).window(index + part.first_output);
      shifted.start -= part.first_input;
      return shifted;
    }
    if (adaptive) {
      // index * input / output, without a product that could overflow.
      const int64_t whole = input / output;
      const int64_t rest = input % output;
      const int64_t start = index * whole + index * rest / output;
      const int64_t end = (index + 1) * whole + ceil_div((index + 1) * rest, output);
      return {start, end - start, end - start};
    }
    const int64_t origin = index * stride - padding;
    const auto taps_before = [&](int64_t limit) {
      return std::clamp<int64_t>(ceil_div(limit - origin, dilation), 0, kernel);
    };
    const int64_t skipped = taps_before(0);
    return {origin + skipped * dilation, taps_before(input) - skipped,
            taps_before(input + padding)};
  }

  /// No window has more taps.
  int64_t max_taps() const {
    if (!part.is_whole()) return part.whole_of(*this).max_taps();
    if (!adaptive) return std::min(kernel, input);
    if (output == 0) return 1;
    return input % output == 0 ? input / output : std::min(input, input / output + 2);
  }

  friend bool operator==(const PoolAxis&, const PoolAxis&) = default;
};

/// Depth, height and width. With fewer spatial dimensions, the first ones keep their defaults.
using PoolAxes = std::array<PoolAxis, 3>;

/// Input (N, C, ...). Outputs: the maxima, and a code for the tap that gave each, which is its
/// row-major index in a box of the axes' `max_taps()`. Codes are uint8 where that holds them, and
/// otherwise int32.
struct MaxPoolAttributes {
  static constexpr std::string_view kName = "max_pool";
  PoolAxes axes;
  PLAIT_FIELDS(MaxPoolAttributes, axes)

  friend bool operator==(const MaxPoolAttributes&, const MaxPoolAttributes&) = default;
};

/// Inputs: the gradient of the maxima, and the codes. Output: the gradient of the input.
struct MaxPoolBackwardAttributes {
  static constexpr std::string_view kName = "max_pool_backward";
  PoolAxes axes;
  PLAIT_FIELDS(MaxPoolBackwardAttributes, axes)

  friend bool operator==(const MaxPoolBackwardAttributes&,
                         const MaxPoolBackwardAttributes&) = default;
};

/// Input (N, C, ...). Output: the means.
struct AvgPoolAttributes {
  static constexpr std::string_view kName = "avg_pool";
  PoolAxes axes;
  bool count_include_pad = true;
  std::optional<int64_t> divisor_override{};
  PLAIT_FIELDS(AvgPoolAttributes, axes, count_include_pad, divisor_override)

  /// The taps that a mean counts, unless its divisor is overridden.
  int64_t counted_taps(const PoolWindow& window) const {
    return count_include_pad ? window.padded_taps : window.taps;
  }

  friend bool operator==(const AvgPoolAttributes&, const AvgPoolAttributes&) = default;
};

/// Input: the gradient of the means. Output: the gradient of the input.
struct AvgPoolBackwardAttributes {
  static constexpr std::string_view kName = "avg_pool_backward";
  AvgPoolAttributes forward;
  PLAIT_FIELDS(AvgPoolBackwardAttributes, forward)

  friend bool operator==(const AvgPoolBackwardAttributes&,
                         const AvgPoolBackwardAttributes&) = default;
};

}  // namespace plait
