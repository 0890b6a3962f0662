#pragma once

#include "core/memory.h"
#include "core/op.h"

namespace plait {

/// New tensors for an op's results, packed as their specs and the inputs suggest. It moves from the
/// specs.
TensorList allocate_results(const Op& op, TensorSpan inputs, ResultSpecs& specs,
                            const Backend& backend, Backing backing);

}  // namespace plait
