#pragma once

#include <cstdint>

namespace plait {

/// An endless string of bits. Its n-th block of 128 is Philox4x32-10 with `seed` as the key, `n` as
/// the first two words of the counter and `counter` as the last two, all little-endian.
///
/// An op cuts it into draws of equal width, and the element at row-major position i takes the i-th.
struct RandomStream {
  uint64_t seed = 0;
  uint64_t counter = 0;

  friend bool operator==(const RandomStream&, const RandomStream&) = default;
};

inline constexpr int64_t kPhiloxBlockBytes = 16;
/// The most blocks that are computed together.
inline constexpr int64_t kPhiloxBatch = 32;

/// Writes at least `count` blocks of `stream` from `first` on, as two words each. `words` needs
/// room for a multiple of kPhiloxBatch. The CPU back end defines it.
void philox_blocks(RandomStream stream, uint64_t first, int64_t count, uint64_t* words);

}  // namespace plait
