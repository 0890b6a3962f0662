#pragma once

#include <cstdint>

#include "core/interceptor.h"
#include "ops/lowering/complex_forms.h"

namespace plait {

/// Lowers an op that runs a Program with one output and no reducer, in one pass over the parts.
/// Bit i of `conjugated` has the Program read the conjugate of its input i.
TensorList lower_program(const OpCall& call, const ComplexForm& form, uint64_t conjugated);

}  // namespace plait
