#pragma once

#include <cstdint>

#include "plait/op_modes.h"
#include "plait/schema.h"
#include "plait/tensor.h"

namespace plait {

PLAIT_CHOICES(PadMode, NotImplementedError)

/// Adds a border to the last dimensions. The widths are a pair (before, after) for each, starting
/// from the last one; a negative width crops. Modes other than the constant one take a batch or one
/// sample with 1 to 3 padded dimensions after the channels, and no `value`.
PLAIT_OP(functional, "pad(input, pad, mode='constant', value=None)",
         autocast(Float32OnCpu,
                  mode == PadMode::Replicate || (mode == PadMode::Reflect && widths.size() < 6)))
Tensor pad(const Tensor& input, const Dims& widths, PadMode mode = PadMode::Constant,
           Scalar value = 0);

}  // namespace plait
