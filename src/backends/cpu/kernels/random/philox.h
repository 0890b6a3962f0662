#pragma once

#include <cstdint>

#include "core/random_stream.h"

namespace plait {

inline constexpr int64_t kPhiloxBlockBytes = 16;
/// The most blocks that are computed together.
inline constexpr int64_t kPhiloxBatch = 32;

/// Writes at least `count` blocks of `stream` from `first` on, as two words each. `words` needs
/// room for a multiple of kPhiloxBatch.
void philox_blocks(RandomStream stream, uint64_t first, int64_t count, uint64_t* words);

}  // namespace plait
