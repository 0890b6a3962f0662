#pragma once

// What `func::vmap` shares with the `vmap` of a custom function, which lies in a lower layer.

#include <cstdint>
#include <optional>
#include <vector>

namespace plait::func {

/// What a random op does under `vmap`.
enum class Randomness : uint8_t { Error, Same, Different };

/// For each tensor, the dimension along which the samples lie; nothing for one that all samples
/// share. A single entry stands for every tensor.
using SampleDims = std::vector<std::optional<int64_t>>;

}  // namespace plait::func
