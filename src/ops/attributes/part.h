#pragma once

#include <cstdint>

#include "core/fields.h"
#include "plait/dims.h"

// A kernel that runs on a tile of a larger tensor has to know where the tile lies.

namespace plait {

/// Where an axis's inputs and outputs lie in those of the whole.
struct AxisPart {
  static constexpr bool kIsOmittedAtDefault = true;

  /// Both are 0 if the axis is the whole.
  int64_t whole_input = 0;
  int64_t whole_output = 0;
  int64_t first_input = 0;
  int64_t first_output = 0;
  PLAIT_FIELDS(AxisPart, whole_input, whole_output, first_input, first_output)

  bool is_whole() const { return whole_output == 0; }
  /// The whole that `axis` is this part of.
  template <typename Axis>
  Axis whole_of(Axis axis) const {
    axis.input = whole_input;
    axis.output = whole_output;
    axis.part = {};
    return axis;
  }

  friend bool operator==(const AxisPart&, const AxisPart&) = default;
};

/// The shape of the whole, and where in that the output starts. Both are empty for the whole.
struct TensorPart {
  static constexpr bool kIsOmittedAtDefault = true;

  Dims whole{};
  Dims origin{};
  PLAIT_FIELDS(TensorPart, whole, origin)

  bool is_whole() const { return whole.empty(); }

  friend bool operator==(const TensorPart&, const TensorPart&) = default;
};

}  // namespace plait
