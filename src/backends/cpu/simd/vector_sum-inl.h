// Highway includes this once for each target, so the guard toggles.
#if defined(PLAIT_CPU_VECTOR_SUM_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef PLAIT_CPU_VECTOR_SUM_INL_H_
#undef PLAIT_CPU_VECTOR_SUM_INL_H_
#else
#define PLAIT_CPU_VECTOR_SUM_INL_H_
#endif

#include <hwy/highway.h>

#include <algorithm>
#include <cstdint>

HWY_BEFORE_NAMESPACE();
namespace plait::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

/// The sum of `count` terms, of which `terms(d, index)` gives a vector with the tag `d`. Sums stay
/// in `T` only while they are short.
template <typename T, class Terms>
HWY_INLINE double vector_sum(int64_t count, const Terms& terms) {
  constexpr hn::ScalableTag<T> kFull;
  constexpr auto kLanes = static_cast<int64_t>(hn::MaxLanes(kFull));
  constexpr int64_t kRun = 64 * kLanes;
  const int64_t whole = count / kLanes * kLanes;
  double total = 0;
  int64_t index = 0;
  while (index < whole) {
    const int64_t end = std::min(whole, index + kRun);
    auto even = hn::Zero(kFull);
    auto odd = even;
    for (; index + kLanes < end; index += 2 * kLanes) {
      even = hn::Add(even, terms(kFull, index));
      odd = hn::Add(odd, terms(kFull, index + kLanes));
    }
    if (index < end) even = hn::Add(even, terms(kFull, index));
    index = end;
    total += hn::GetLane(hn::SumOfLanes(kFull, hn::Add(even, odd)));
  }
#pragma GCC unroll 1
  for (; index < count; ++index) total += hn::GetLane(terms(hn::CappedTag<T, 1>(), index));
  return total;
}

}  // namespace plait::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
