#pragma once

#include <cstdint>
#include <optional>

#include "core/op.h"

namespace plait {

/// Whether the indices lie in [lowest, end) or are `ignored`, if that can be seen without running
/// a deferred op or waiting for a device.
IndexVerdict look_at(const Tensor& indices, int64_t lowest, int64_t end,
                     std::optional<int64_t> ignored = std::nullopt);

}  // namespace plait
