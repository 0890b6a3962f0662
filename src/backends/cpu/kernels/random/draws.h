#pragma once

// For samplers that take a varying number of draws for each element.

#include <algorithm>
#include <array>
#include <cstdint>

#include "backends/cpu/kernels/random/philox.h"
#include "backends/cpu/runtime/threads.h"
#include "core/layout.h"

namespace plait::cpu {

/// Uniform numbers in (0, 1), from a block of a stream on.
class Draws {
 public:
  Draws(RandomStream stream, uint64_t block) : stream_(stream), block_(block) {}

  double next() {
    if (used_ == words_.size()) {
      philox_blocks(stream_, block_, kPhiloxBatch, words_.data());
      block_ += kPhiloxBatch;
      used_ = 0;
    }
    return (static_cast<double>(static_cast<int64_t>(words_[used_++] >> 12)) + 0.5) * 0x1p-52;
  }

 private:
  RandomStream stream_;
  uint64_t block_;
  std::array<uint64_t, 2 * kPhiloxBatch> words_{};
  size_t used_ = words_.size();
};

/// Calls `draw(i, draws)` for each of `total` elements. The n-th run of `Attributes::kRun` elements
/// reads on from block n * 2^32, so no result depends on the threads.
template <typename Attributes, typename Draw>
void draw_in_runs(const Attributes& attributes, int64_t total, const Draw& draw) {
  constexpr int64_t kRun = Attributes::kRun;
  parallel_for(ceil_div(total, kRun), 1, [&](int64_t begin, int64_t end) {
    for (int64_t run = begin; run < end; ++run) {
      Draws draws(attributes.stream, static_cast<uint64_t>(run) << 32);
      for (int64_t i = run * kRun; i < std::min(total, (run + 1) * kRun); ++i) draw(i, draws);
    }
  });
}

}  // namespace plait::cpu
