#pragma once

#include <cstdint>
#include <string_view>

#include "core/fields.h"

namespace plait {

/// Inputs: (N, C, ...) and a grid (N, ..., 2 or 3) whose coordinates start with the last dimension.
/// Output: (N, C, ...) with the grid's spatial sizes.
struct GridSampleAttributes {
  static constexpr std::string_view kName = "grid_sample";
  enum class Outside : uint8_t { Zeros, Border, Reflection };

  /// Along each axis: 1 for the nearest element, 2 for linear and 4 for cubic interpolation.
  int taps = 2;
  Outside outside = Outside::Zeros;
  bool align_corners = false;
  PLAIT_FIELDS(GridSampleAttributes, taps, outside, align_corners)

  /// The distance in elements from coordinate -1 to coordinate 1. Reflection mirrors at those two.
  int64_t span(int64_t size) const { return align_corners ? size - 1 : size; }
  /// The position of coordinate -1.
  double origin() const { return align_corners ? 0 : -0.5; }

  friend bool operator==(const GridSampleAttributes&, const GridSampleAttributes&) = default;
};

/// Inputs: the output's gradient, the input and the grid. Outputs: the gradients of those two.
struct GridSampleBackwardAttributes {
  static constexpr std::string_view kName = "grid_sample_backward";
  GridSampleAttributes forward;
  PLAIT_FIELDS(GridSampleBackwardAttributes, forward)

  friend bool operator==(const GridSampleBackwardAttributes&,
                         const GridSampleBackwardAttributes&) = default;
};

}  // namespace plait
