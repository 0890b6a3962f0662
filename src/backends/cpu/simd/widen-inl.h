// Highway includes this once for each target, so the guard toggles.
#if defined(PLAIT_CPU_WIDEN_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef PLAIT_CPU_WIDEN_INL_H_
#undef PLAIT_CPU_WIDEN_INL_H_
#else
#define PLAIT_CPU_WIDEN_INL_H_
#endif

#include <hwy/highway.h>

#include <cstdint>
#include <type_traits>

#include "plait/dtype.h"

// Lets one loop take bfloat16 as well as the type that it computes in.

HWY_BEFORE_NAMESPACE();
namespace plait::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

template <class D, typename Stored>
HWY_INLINE hn::Vec<D> load_widened(D d, const Stored* from) {
  if constexpr (std::is_same_v<Stored, BFloat16>) {
    const auto bits = hn::LoadU(hn::Rebind<uint16_t, D>(), reinterpret_cast<const uint16_t*>(from));
    return hn::BitCast(d, hn::ShiftLeft<16>(hn::PromoteTo(hn::RebindToUnsigned<D>(), bits)));
  } else {
    return hn::LoadU(d, from);
  }
}

/// Rounds to the nearest, where Highway's own demotion truncates.
template <class D, typename Stored>
HWY_INLINE void store_narrowed(hn::Vec<D> value, D d, Stored* to) {
  if constexpr (std::is_same_v<Stored, BFloat16>) {
    const hn::RebindToUnsigned<D> whole;
    const hn::Rebind<uint16_t, D> half;
    const auto bits = hn::BitCast(whole, value);
    const auto odd = hn::And(hn::ShiftRight<16>(bits), hn::Set(whole, 1));
    const auto rounded =
        hn::IfThenElse(hn::RebindMask(whole, hn::IsNaN(value)), hn::Set(whole, 0x7FC00000),
                       hn::Add(hn::Add(bits, odd), hn::Set(whole, 0x7FFF)));
    const auto upper = hn::BitCast(hn::RebindToSigned<D>(), hn::ShiftRight<16>(rounded));
    hn::StoreU(hn::DemoteTo(half, upper), half, reinterpret_cast<uint16_t*>(to));
  } else {
    hn::StoreU(value, d, to);
  }
}

}  // namespace plait::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
