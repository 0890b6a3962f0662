#pragma once

#include <array>
#include <cstdint>

#include "ops/attributes/part.h"
#include "plait/dims.h"

// Checks that the axes of a pooling and of a resampling share.

namespace plait {

/// Whether the axes' `size` are the spatial sizes of an (N, C, ...) shape, and the spare axes 1.
template <typename Axis>
bool spans_image(const std::array<Axis, 3>& axes, int64_t Axis::*size, const Dims& shape) {
  for (int64_t i = 0; i < 3; ++i) {
    const int64_t dim = shape.rank() - 3 + i;
    const Axis& axis = axes[i];
    if (dim < 2 ? axis.input != 1 || axis.output != 1 : axis.*size != shape[dim]) return false;
  }
  return true;
}

/// For an axis that is a part, with no negative size.
template <typename Axis>
bool lies_in_whole(const Axis& axis) {
  const AxisPart& part = axis.part;
  return part.first_input >= 0 && part.first_input <= part.whole_input - axis.input &&
         part.first_output >= 0 && part.first_output <= part.whole_output - axis.output;
}

}  // namespace plait
