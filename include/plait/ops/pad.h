#pragma once

#include <cstdint>

#include "plait/op_modes.h"
#include "plait/tensor.h"

namespace plait {

/// Adds a border to the last dimensions. `widths` has a pair (before, after) for each, starting
/// from the last one; a negative width crops. Modes other than Constant take a batch or one sample
/// with 1 to 3 padded dimensions after the channels, and no `value`.
Tensor pad(const Tensor& input, const Dims& widths, PadMode mode = PadMode::Constant,
           Scalar value = 0);

}  // namespace plait
