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

}  // namespace plait
