#pragma once

#include <cstdint>

#include "core/op.h"

namespace plait::graph {

/// What can be said of an op's indices before it runs. Bad may be a false alarm.
enum class IndexVerdict : uint8_t { Good, Unknown, Bad };

/// What can be seen without running a deferred op or waiting for a device.
IndexVerdict look_at_indices(const Op& op, TensorSpan inputs);

}  // namespace plait::graph
