// Highway includes this once for each target, so the guard toggles.
#if defined(PLAIT_CPU_TRANSPOSE_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef PLAIT_CPU_TRANSPOSE_INL_H_
#undef PLAIT_CPU_TRANSPOSE_INL_H_
#else
#define PLAIT_CPU_TRANSPOSE_INL_H_
#endif

#include <hwy/highway.h>

#include <cstdint>

HWY_BEFORE_NAMESPACE();
namespace plait::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

/// Writes element j of each of the `rows` of `from` to row j of `to`, for j below `depth`.
template <typename T>
HWY_INLINE void transpose(const T* from, int64_t stride, int64_t rows, int64_t depth,
                          T* HWY_RESTRICT to, int64_t width) {
  int64_t whole = 0;
#if HWY_TARGET != HWY_SCALAR
  if constexpr (sizeof(T) == 4) {
    const hn::FixedTag<T, 4> d;
    whole = rows % 4 == 0 ? depth / 4 * 4 : 0;
    for (int64_t p = 0; p < whole; p += 4) {
      for (int64_t i = 0; i < rows; i += 4) {
        const auto row = [&](int64_t k)
                             HWY_ATTR { return hn::LoadU(d, from + (i + k) * stride + p); };
        const auto low_even = hn::InterleaveLower(d, row(0), row(2));
        const auto low_odd = hn::InterleaveLower(d, row(1), row(3));
        const auto high_even = hn::InterleaveUpper(d, row(0), row(2));
        const auto high_odd = hn::InterleaveUpper(d, row(1), row(3));
        // One row of the next panel in turn, so that each of its cache lines is asked for once.
        __builtin_prefetch(from + (rows + i + p / 4 % 4) * stride + p);
        T* first = to + p * width + i;
        hn::StoreU(hn::InterleaveLower(d, low_even, low_odd), d, first);
        hn::StoreU(hn::InterleaveUpper(d, low_even, low_odd), d, first + width);
        hn::StoreU(hn::InterleaveLower(d, high_even, high_odd), d, first + 2 * width);
        hn::StoreU(hn::InterleaveUpper(d, high_even, high_odd), d, first + 3 * width);
      }
    }
  }
#endif
  for (int64_t i = 0; i < rows; ++i) {
    for (int64_t p = whole; p < depth; ++p) to[p * width + i] = from[i * stride + p];
  }
}

}  // namespace plait::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
