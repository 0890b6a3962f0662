#include "backends/cpu/programs/pairs.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/programs/pairs.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace plait::cpu::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;  // NOLINT(misc-unused-alias-decls): unused on some targets

// Both loops stop short of the last element, after which the array may end.

template <typename T>
int64_t gather([[maybe_unused]] std::byte* to, [[maybe_unused]] const std::byte* from,
               [[maybe_unused]] int64_t count) {
  int64_t i = 0;
#if HWY_TARGET != HWY_SCALAR
  const hn::ScalableTag<T> tag;
  const auto lanes = static_cast<int64_t>(hn::Lanes(tag));
  for (; i + lanes < count; i += lanes) {
    const T* source = reinterpret_cast<const T*>(from) + 2 * i;
    __builtin_prefetch(source + 2 * count);
    __builtin_prefetch(source + 2 * count + lanes);
    hn::StoreU(hn::ConcatEven(tag, hn::LoadU(tag, source + lanes), hn::LoadU(tag, source)), tag,
               reinterpret_cast<T*>(to) + i);
  }
#endif
  return i;
}

template <typename T>
int64_t scatter([[maybe_unused]] std::byte* to, [[maybe_unused]] const std::byte* from,
                [[maybe_unused]] int64_t count) {
  int64_t i = 0;
  // Elsewhere a masked store may rewrite the elements in between, which another thread can own.
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2
  const hn::ScalableTag<T> tag;
  const auto lanes = static_cast<int64_t>(hn::Lanes(tag));
  const auto is_even = hn::Eq(hn::OddEven(hn::Set(tag, 1), hn::Zero(tag)), hn::Zero(tag));
  const auto lower = hn::IndicesFromVec(tag, hn::ShiftRight<1>(hn::Iota(tag, 0)));
  const auto upper = hn::IndicesFromVec(tag, hn::ShiftRight<1>(hn::Iota(tag, lanes)));
  for (; i + lanes < count; i += lanes) {
    const auto values = hn::LoadU(tag, reinterpret_cast<const T*>(from) + i);
    T* target = reinterpret_cast<T*>(to) + 2 * i;
    hn::BlendedStore(hn::TableLookupLanes(values, lower), is_even, tag, target);
    hn::BlendedStore(hn::TableLookupLanes(values, upper), is_even, tag, target + lanes);
  }
#endif
  return i;
}

template <typename T>
void interleave(const Block& to, const std::byte* firsts, const std::byte* seconds, Extent extent) {
  const T* HWY_RESTRICT a = reinterpret_cast<const T*>(firsts);
  const T* HWY_RESTRICT b = reinterpret_cast<const T*>(seconds);
  for (int64_t r = 0; r < extent.rows; ++r, a += extent.columns, b += extent.columns) {
    T* HWY_RESTRICT row = reinterpret_cast<T*>(to.data + r * to.row_stride);
    int64_t c = 0;
#if HWY_TARGET != HWY_SCALAR
    const hn::ScalableTag<T> tag;
    const auto lanes = static_cast<int64_t>(hn::Lanes(tag));
    for (; c + lanes <= extent.columns; c += lanes) {
      __builtin_prefetch(row + 2 * (c + extent.columns), 1);
      __builtin_prefetch(row + 2 * (c + extent.columns) + lanes, 1);
      hn::StoreInterleaved2(hn::LoadU(tag, a + c), hn::LoadU(tag, b + c), tag, row + 2 * c);
    }
#endif
    for (; c < extent.columns; ++c) {
      row[2 * c] = a[c];
      row[2 * c + 1] = b[c];
    }
  }
}

}  // namespace

void interleave_any(const Block& to, const std::byte* firsts, const std::byte* seconds,
                    Extent extent) {
  to.dtype == DType::Float32 ? interleave<float>(to, firsts, seconds, extent)
                             : interleave<double>(to, firsts, seconds, extent);
}

int64_t gather_any(std::byte* to, const std::byte* from, int64_t count, int64_t bytes) {
  return bytes == 4 ? gather<uint32_t>(to, from, count) : gather<uint64_t>(to, from, count);
}

int64_t scatter_any(std::byte* to, const std::byte* from, int64_t count, int64_t bytes) {
  return bytes == 4 ? scatter<uint32_t>(to, from, count) : scatter<uint64_t>(to, from, count);
}

}  // namespace plait::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace plait::cpu {

HWY_EXPORT(gather_any);
HWY_EXPORT(scatter_any);
HWY_EXPORT(interleave_any);

void store_pairs(const Block& first, const std::byte* firsts, const std::byte* seconds,
                 Extent extent) {
  HWY_DYNAMIC_DISPATCH(interleave_any)(first, firsts, seconds, extent);
}

int64_t gather_alternate(std::byte* to, const std::byte* from, int64_t count, int64_t bytes) {
  return HWY_DYNAMIC_DISPATCH(gather_any)(to, from, count, bytes);
}

int64_t scatter_alternate(std::byte* to, const std::byte* from, int64_t count, int64_t bytes) {
  return HWY_DYNAMIC_DISPATCH(scatter_any)(to, from, count, bytes);
}

}  // namespace plait::cpu
#endif
