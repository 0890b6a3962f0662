#pragma once

#include "plait/distributed/group.h"
#include "plait/tensor.h"

namespace plait::distributed {

/// Throws on all ranks unless they have the same values in an ordinary tensor, but for rounding.
/// Ranks that load different samples would otherwise stitch them into one.
void check_same_on_all_ranks(const Tensor& whole, const Group& group);

}  // namespace plait::distributed
