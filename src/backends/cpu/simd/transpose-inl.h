// Highway includes this once for each target, so the guard toggles.
#if defined(PLAIT_CPU_TRANSPOSE_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef PLAIT_CPU_TRANSPOSE_INL_H_
#undef PLAIT_CPU_TRANSPOSE_INL_H_
#else
#define PLAIT_CPU_TRANSPOSE_INL_H_
#endif

#include <hwy/highway.h>

#include <cstdint>
#include <cstring>

HWY_BEFORE_NAMESPACE();
namespace plait::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

/// Pairs of bfloat16 move as floats, at any even address.
template <typename T>
HWY_INLINE T load_unaligned(const T* from) {
  T value;
  std::memcpy(&value, from, sizeof(T));
  return value;
}

#if HWY_TARGET != HWY_SCALAR
/// Four elements from every fourth row.
template <class D, typename T>
HWY_INLINE hn::Vec<D> load_quarters(D d, const T* from, [[maybe_unused]] int64_t stride) {
  constexpr auto kLanes = static_cast<int64_t>(hn::MaxLanes(D()));
  if constexpr (kLanes == 4) {
    return hn::LoadU(d, from);
  } else {
    const hn::Half<D> half;
    return hn::Combine(d, load_quarters(half, from + kLanes / 2 * stride, stride),
                       load_quarters(half, from, stride));
  }
}

/// `transpose` for as many rows as `d` has lanes, and a depth that is a multiple of four.
template <class D, typename T>
HWY_INLINE void transpose_band(D d, const T* from, int64_t stride, int64_t depth,
                               T* HWY_RESTRICT to, int64_t width) {
  constexpr auto kLanes = static_cast<int64_t>(hn::MaxLanes(D()));
  for (int64_t p = 0; p < depth; p += 4, to += 4 * width) {
    const auto rows = [&](int64_t k)
                          HWY_ATTR { return load_quarters(d, from + k * stride + p, stride); };
    const auto low_even = hn::InterleaveLower(d, rows(0), rows(2));
    const auto low_odd = hn::InterleaveLower(d, rows(1), rows(3));
    const auto high_even = hn::InterleaveUpper(d, rows(0), rows(2));
    const auto high_odd = hn::InterleaveUpper(d, rows(1), rows(3));
    // A quarter of the next band in turn, so that each of its cache lines is asked for once.
    for (int64_t i = p / 4 % 4; i < kLanes; i += 4) {
      __builtin_prefetch(from + (kLanes + i) * stride + p, 0, 2);
    }
    hn::StoreU(hn::InterleaveLower(d, low_even, low_odd), d, to);
    hn::StoreU(hn::InterleaveUpper(d, low_even, low_odd), d, to + width);
    hn::StoreU(hn::InterleaveLower(d, high_even, high_odd), d, to + 2 * width);
    hn::StoreU(hn::InterleaveUpper(d, high_even, high_odd), d, to + 3 * width);
  }
}
#endif

/// Writes element j of each of the `rows` of `from` to row j of `to`, for j below `depth`.
template <typename T>
HWY_INLINE void transpose(const T* from, int64_t stride, int64_t rows, int64_t depth,
                          T* HWY_RESTRICT to, int64_t width) {
  const int64_t whole = depth / 4 * 4;
  int64_t done = 0;
#if HWY_TARGET != HWY_SCALAR
  if constexpr (sizeof(T) == 4) {
    const auto in_bands = [&](auto d) HWY_ATTR {
      const auto lanes = static_cast<int64_t>(hn::Lanes(d));
      for (; done + lanes <= rows; done += lanes) {
        transpose_band(d, from + done * stride, stride, whole, to + done, width);
      }
    };
    in_bands(hn::ScalableTag<T>());
    in_bands(hn::FixedTag<T, 4>());
  }
#endif
  for (int64_t i = 0; i < rows; ++i) {
    for (int64_t p = i < done ? whole : 0; p < depth; ++p) {
      to[p * width + i] = load_unaligned(from + i * stride + p);
    }
  }
}

}  // namespace plait::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
