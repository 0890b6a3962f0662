#pragma once

#include <optional>

#include "core/op.h"
#include "distributed/spatial/tiling.h"

// Which results are split although their inputs are not; see Proposals in core/split.h. Any choice
// gives the same values, and it depends only on shapes, so all ranks choose alike.

namespace plait::distributed {

/// Nothing unless the op makes a large result from far fewer elements, and a proposal suits that.
std::optional<Tiling> proposed_tiling(const Op& op, TensorSpan inputs, const ResultSpecs& results);

/// Adds a split result to the proposals in force, if there are any.
void propose(const Tensor& result);

}  // namespace plait::distributed
