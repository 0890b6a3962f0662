#pragma once

#include "core/op.h"

namespace plait {

/// From this many elements on, a kernel lets the interpreter's other threads run.
inline constexpr int64_t kHeavyElements = 16384;

/// Runs an op's kernel on the physical memory of its inputs and outputs. `in_place` says that the
/// outputs existed before, and so may overlap the inputs.
void launch(const Op& op, Backend& backend, TensorSpan inputs, TensorSpan outputs, bool in_place);

/// How the op can read these inputs in NC1HWC0 as they lie, if its results are so too.
BlockedUse blocked_use(const Op& op, TensorSpan inputs, const Dims& result_shape);

}  // namespace plait
