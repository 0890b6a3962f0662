#pragma once

#include "core/op.h"

namespace plait {

/// Runs an op's kernel on the physical memory of its inputs and outputs. `in_place` says that the
/// outputs existed before, and so may overlap the inputs.
void launch(const Op& op, Backend& backend, TensorSpan inputs, TensorSpan outputs, bool in_place);

}  // namespace plait
