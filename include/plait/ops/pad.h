#pragma once

#include <cstdint>

#include "plait/tensor.h"

namespace plait {

/// What fills the border of `1 2 3`, shown for two places in front.
enum class PadMode : uint8_t {
  Constant,   ///< `0 0 1 2 3`
  Reflect,    ///< `3 2 1 2 3`
  Replicate,  ///< `1 1 1 2 3`
  Circular,   ///< `2 3 1 2 3`
};

/// Adds a border to the last dimensions. `widths` has a pair (before, after) for each, starting
/// from the last one; a negative width crops. Modes other than Constant take a batch or one sample
/// with 1 to 3 padded dimensions after the channels, and no `value`.
Tensor pad(const Tensor& input, const Dims& widths, PadMode mode = PadMode::Constant,
           Scalar value = 0);

}  // namespace plait
