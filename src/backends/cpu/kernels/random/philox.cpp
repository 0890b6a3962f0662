// Philox4x32-10, from Salmon et al., "Parallel random numbers: as easy as 1, 2, 3" (SC 2011).

#include "backends/cpu/kernels/random/philox.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/kernels/random/philox.cpp"
#include <hwy/foreach_target.h>

#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace plait::cpu::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

// A lane holds one 32-bit word in its lower half. The multiplication ignores the upper half, so
// what collects there is cleared only at the end.
constexpr hn::ScalableTag<uint64_t> kLanes;
constexpr hn::ScalableTag<uint32_t> kHalves;
using Words = hn::Vec<decltype(kLanes)>;

constexpr int kRounds = 10;
constexpr uint32_t kMultiplier0 = 0xD2511F53;
constexpr uint32_t kMultiplier1 = 0xCD9E8D57;
constexpr uint32_t kKeyStep0 = 0x9E3779B9;
constexpr uint32_t kKeyStep1 = 0xBB67AE85;

/// Independent vectors of blocks in flight, to hide the latency of a round.
constexpr size_t kChains = 4;
static_assert(kPhiloxBatch % (kChains * hn::MaxLanes(kLanes)) == 0);

struct Blocks {
  Words w0, w1, w2, w3;
};

HWY_INLINE Words multiply(Words words, uint32_t multiplier) {
  return hn::MulEven(hn::BitCast(kHalves, words), hn::Set(kHalves, multiplier));
}

HWY_INLINE Blocks next_round(const Blocks& in, Words key0, Words key1) {
  const Words first = multiply(in.w0, kMultiplier0);
  const Words second = multiply(in.w2, kMultiplier1);
  return {hn::Xor3(hn::ShiftRight<32>(second), in.w1, key0), second,
          hn::Xor3(hn::ShiftRight<32>(first), in.w3, key1), first};
}

HWY_INLINE Words join(Words low, Words high) {
  return hn::OrAnd(hn::ShiftLeft<32>(high), low, hn::Set(kLanes, 0xFFFFFFFFU));
}

}  // namespace

void generate_blocks(RandomStream stream, uint64_t first, int64_t count, uint64_t* words) {
  const size_t lanes = hn::Lanes(kLanes);
  const Words counter = hn::Set(kLanes, stream.counter);
  Words position = hn::Iota(kLanes, first);
  for (const uint64_t* end = words + 2 * count; words < end;) {
    Blocks chains[kChains];
    for (Blocks& blocks : chains) {
      blocks = {position, hn::ShiftRight<32>(position), counter, hn::ShiftRight<32>(counter)};
      position = hn::Add(position, hn::Set(kLanes, lanes));
    }
    Words key0 = hn::Set(kLanes, stream.seed);
    Words key1 = hn::ShiftRight<32>(key0);
    for (int round = 0; round < kRounds; ++round) {
      for (Blocks& blocks : chains) blocks = next_round(blocks, key0, key1);
      key0 = hn::Add(key0, hn::Set(kLanes, kKeyStep0));
      key1 = hn::Add(key1, hn::Set(kLanes, kKeyStep1));
    }
    for (const Blocks& blocks : chains) {
      hn::StoreInterleaved2(join(blocks.w0, blocks.w1), join(blocks.w2, blocks.w3), kLanes, words);
      words += 2 * lanes;
    }
  }
}

}  // namespace plait::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace plait::cpu {

HWY_EXPORT(generate_blocks);

static void dispatch_blocks(RandomStream stream, uint64_t first, int64_t count, uint64_t* words) {
  HWY_DYNAMIC_DISPATCH(generate_blocks)(stream, first, count, words);
}

}  // namespace plait::cpu

void plait::philox_blocks(RandomStream stream, uint64_t first, int64_t count, uint64_t* words) {
  cpu::dispatch_blocks(stream, first, count, words);
}
#endif
