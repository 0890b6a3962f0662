// Highway includes this once for each target, so the guard toggles.
#if defined(PLAIT_CPU_WINOGRAD_MAGNITUDES_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef PLAIT_CPU_WINOGRAD_MAGNITUDES_INL_H_
#undef PLAIT_CPU_WINOGRAD_MAGNITUDES_INL_H_
#else
#define PLAIT_CPU_WINOGRAD_MAGNITUDES_INL_H_
#endif

#include <hwy/highway.h>

#include <bit>
#include <cstdint>

#include "backends/cpu/kernels/convolution/winograd/spectrum-inl.h"

// What the transforms note about the values that pass through them. A pixel's magnitude is that of
// its largest channel.

HWY_BEFORE_NAMESPACE();
namespace plait::cpu::HWY_NAMESPACE::winograd {

/// Magnitudes are compared by their bits, where NaN is the largest and cannot get lost.
using DI = hn::RebindToSigned<D>;
using VI = hn::Vec<DI>;

/// How many times larger than an output's own window the rest of its tile may be.
inline constexpr float kSpread = 8;

/// Whether the transforms are sure not to overflow. It is false for NaN.
inline bool is_moderate(float magnitude) { return magnitude < 0x1p44F; }

HWY_INLINE VI magnitudes(V values) {
  return hn::And(hn::BitCast(DI(), values), hn::Set(DI(), INT32_MAX));
}

HWY_INLINE float largest_lane(VI lanes) {
  return std::bit_cast<float>(hn::GetLane(hn::MaxOfLanes(DI(), lanes)));
}

/// Of some squares, lane by lane.
struct Tally {
  VI largest;
  /// Counted only for weights.
  VI nonzeros;
};

HWY_INLINE Tally empty_tally() { return {hn::Zero(DI()), hn::Zero(DI())}; }

struct TileNote {
  float largest = 0;
  /// Whether each of the four pixels in the middle of a 6x6 square is within kSpread of `largest`.
  /// Every window holds one of them, so all outputs are then safe.
  bool is_even = false;
};

struct WeightNote {
  int64_t zeros = 0;
  bool is_moderate = true;
};

}  // namespace plait::cpu::HWY_NAMESPACE::winograd
HWY_AFTER_NAMESPACE();

#endif
