#pragma once

#include "core/program.h"

namespace plait::cpu {

void run_pointwise(const ProgramCall& call);
/// Runs the call if it has few elements, all in plain rows. Otherwise it writes nothing.
bool run_short_pointwise(const ProgramCall& call, int64_t elements);
void run_reduction(const ProgramCall& call);

/// The call's compute dtype, or else uint8, int8 or int16 if that gives the same results.
DType narrowest_compute(const ProgramCall& call);

/// Copies in parallel, casting and broadcasting `source` as needed. The two must not overlap.
void copy(const TensorView& destination, const TensorView& source);
void fill(const TensorView& destination, Scalar value);

}  // namespace plait::cpu
