// Highway includes this once for each target, so the guard toggles.
#if defined(PLAIT_CPU_FOR_EACH_VECTOR_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef PLAIT_CPU_FOR_EACH_VECTOR_INL_H_
#undef PLAIT_CPU_FOR_EACH_VECTOR_INL_H_
#else
#define PLAIT_CPU_FOR_EACH_VECTOR_INL_H_
#endif

#include <hwy/highway.h>

#include <cstdint>

#include "backends/cpu/simd/widen-inl.h"

HWY_BEFORE_NAMESPACE();
namespace plait::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

/// Covers [0, count) with calls of `body(d, index)`, where `d` is the tag of a vector of `T`. The
/// end is covered by narrower vectors, since masked access can fault on most targets.
template <typename T, class Body>
HWY_INLINE void for_each_vector(int64_t count, const Body& body) {
  constexpr hn::ScalableTag<T> kFull;
  constexpr auto kLanes = static_cast<int64_t>(hn::MaxLanes(kFull));
  int64_t index = 0;
  for (; index + kLanes <= count; index += kLanes) body(kFull, index);
  if (index == count) return;
  if constexpr (kLanes > 4) {
#pragma GCC unroll 1
    for (; index + 4 <= count; index += 4) body(hn::CappedTag<T, 4>(), index);
  }
#pragma GCC unroll 1
  for (; index < count; ++index) body(hn::CappedTag<T, 1>(), index);
}

/// Loads a vector, and asks for the memory `ahead` elements further on.
template <class D, typename T>
HWY_INLINE hn::Vec<D> load_and_prefetch(D d, const T* from, int64_t ahead) {
  constexpr int kSecondLevel = 2;
  if constexpr (hn::MaxLanes(D()) > 1) __builtin_prefetch(from + ahead, 0, kSecondLevel);
  return load_widened(d, from);
}

}  // namespace plait::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
