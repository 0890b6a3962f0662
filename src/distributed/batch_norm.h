#pragma once

#include "core/op.h"
#include "plait/distributed/group.h"

namespace plait::distributed {

/// From each rank's (N, C, ...) values, the mean and the biased variance of each channel over all
/// of them, and how many values each channel has.
TensorList pooled_statistics(const Tensor& input, const Group& group);

}  // namespace plait::distributed
