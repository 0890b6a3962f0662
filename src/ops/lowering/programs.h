#pragma once

#include <cstdint>

#include "core/interceptor.h"
#include "ops/lowering/complex_forms.h"

namespace plait {

/// The bit of `conjugated` that stands for the Program's result.
inline constexpr uint64_t kConjugatedResult = uint64_t{1} << 63;

/// Lowers an op that runs a Program with one output and no reducer, in one pass over the parts.
/// Bit i of `conjugated` has the Program read the conjugate of its input i.
TensorList lower_program(const OpCall& call, const ComplexForm& form, uint64_t conjugated);

}  // namespace plait
