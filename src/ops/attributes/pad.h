#pragma once

#include <algorithm>
#include <cstdint>
#include <string_view>

#include "core/fields.h"
#include "core/kernel_type.h"
#include "plait/dims.h"
#include "plait/op_modes.h"
#include "plait/scalar.h"

namespace plait {

/// One dimension of a padded tensor. No border reflects or wraps around more than once.
struct PadAxis {
  static constexpr int64_t kNone = -1;

  PadMode mode;
  int64_t input_size;
  int64_t output_size;
  /// Where the input's first element goes. It is negative if that is cropped.
  int64_t before;

  bool is_padded() const { return before != 0 || input_size != output_size; }
  /// The input itself lies in [begin(), end()), and borders lie on both sides.
  int64_t begin() const { return std::clamp<int64_t>(before, 0, output_size); }
  int64_t end() const { return std::clamp<int64_t>(before + input_size, 0, output_size); }

  /// The input's coordinate for one of the output, or kNone for the constant.
  int64_t source(int64_t position) const {
    const int64_t i = position - before;
    if (i >= 0 && i < input_size) return i;
    switch (mode) {
      case PadMode::Reflect:
        return i < 0 ? -i : 2 * (input_size - 1) - i;
      case PadMode::Replicate:
        return i < 0 ? 0 : input_size - 1;
      case PadMode::Circular:
        return i < 0 ? i + input_size : i - input_size;
      default:
        return kNone;
    }
  }
};

/// From the input, gives a tensor of `shape` in which it starts at `before` in each dimension.
struct PadAttributes {
  static constexpr std::string_view kName = "pad";
  static constexpr KernelTraits kTraits{.moves_elements = true};
  Dims shape;
  Dims before;
  PadMode mode = PadMode::Constant;
  Scalar value{};
  PLAIT_FIELDS(PadAttributes, shape, before, mode, value)

  PadAxis axis(const Dims& input_shape, int64_t dim) const {
    return {mode, input_shape[dim], shape[dim], before[dim]};
  }
};

}  // namespace plait
