#pragma once

#include <cstdint>

#include "backends/cpu/runtime/threads.h"

namespace plait::cpu {

/// A weight's gradient is summed apart over *shares* of the positions. Only the shapes decide on
/// them, so that threads cannot change the rounding. This adds them all to the first.
template <typename T>
void add_shares(T* sums, int64_t shares, int64_t share_size) {
  parallel_for(share_size, grain_for(shares), [&](int64_t begin, int64_t end) {
    for (int64_t share = 1; share < shares; ++share) {
      const T* terms = sums + share * share_size;
      for (int64_t i = begin; i < end; ++i) sums[i] += terms[i];
    }
  });
}

}  // namespace plait::cpu
