#include <cmath>
#include <cstring>
#include <limits>
#include <tuple>
#include <type_traits>

#include "backends/cpu/programs/tile_loops.h"
#include "core/dispatch.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/programs/tile_casts.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace plait::cpu::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

/// In the order of DType.
using Elements = std::tuple<bool, uint8_t, int8_t, int16_t, int32_t, int64_t, Float16, BFloat16,
                            float, double, uint16_t, uint32_t, uint64_t>;

/// A bool is read and written as a byte, since borrowed memory may hold any value there.
template <typename T>
using Stored = std::conditional_t<std::is_same_v<T, bool>, uint8_t, T>;

/// C++ leaves NaN and values out of range undefined. They give the least integer, as x86 does.
template <typename To, typename From>
HWY_INLINE To truncate(From value) {
  constexpr auto kLeast = static_cast<From>(std::numeric_limits<To>::min());
  return static_cast<To>(std::abs(value) < -kLeast ? value : kLeast);
}

template <typename To, typename From>
HWY_INLINE Stored<To> cast(Stored<From> value) {
  if constexpr (std::is_class_v<From>) {
    return cast<To, float>(value);
  } else if constexpr (std::is_class_v<To>) {
    return To(static_cast<float>(cast<float, From>(value)));
  } else if constexpr (std::is_same_v<To, bool> || std::is_same_v<From, bool>) {
    return value != 0 ? 1 : 0;
  } else if constexpr (std::is_floating_point_v<From> && sizeof(To) < sizeof(int32_t)) {
    return static_cast<To>(truncate<int32_t>(value));  // wraps around, as in PyTorch
  } else if constexpr (std::is_floating_point_v<From> && std::is_unsigned_v<To>) {
    // The upper half of uint64 is reached through the negative numbers that have its bits.
    constexpr auto kHalf = static_cast<From>(0x1p63);
    return static_cast<To>(truncate<int64_t>(value >= kHalf ? value - 2 * kHalf : value));
  } else if constexpr (std::is_floating_point_v<From> && std::is_integral_v<To>) {
    return truncate<To>(value);
  } else {
    return static_cast<To>(value);
  }
}

/// Returns how many elements it did. Highway's emulation mishandles infinities and NaN, so this is
/// only for targets that have the instructions.
template <typename To, typename From>
int64_t cast_float16_natively([[maybe_unused]] To* to, [[maybe_unused]] const From* from,
                              [[maybe_unused]] int64_t count) {
  int64_t i = 0;
#if HWY_TARGET != HWY_SCALAR && HWY_TARGET != HWY_EMU128
  const hn::ScalableTag<float> wide;
  const hn::Rebind<hwy::float16_t, decltype(wide)> narrow;
  const auto lanes = static_cast<int64_t>(hn::Lanes(wide));
  if constexpr (std::is_same_v<To, float> && std::is_same_v<From, Float16>) {
#pragma GCC unroll 4
    for (; i + lanes <= count; i += lanes) {
      // The next tile, which the processor's own prefetcher would reach only once it is needed.
      __builtin_prefetch(from + count + i);
      const auto halves = hn::LoadU(narrow, reinterpret_cast<const hwy::float16_t*>(from + i));
      hn::StoreU(hn::PromoteTo(wide, halves), wide, to + i);
    }
  } else if constexpr (std::is_same_v<To, Float16> && std::is_same_v<From, float>) {
    for (; i + lanes <= count; i += lanes) {
      hn::StoreU(hn::DemoteTo(narrow, hn::LoadU(wide, from + i)), narrow,
                 reinterpret_cast<hwy::float16_t*>(to + i));
    }
  }
#endif
  return i;
}

template <typename To, typename From>
void cast_loop(std::byte* to_bytes, const std::byte* from_bytes, int64_t count) {
  auto* HWY_RESTRICT to = reinterpret_cast<Stored<To>*>(to_bytes);
  const auto* HWY_RESTRICT from = reinterpret_cast<const Stored<From>*>(from_bytes);
  const int64_t done = cast_float16_natively(to, from, count);
#pragma omp simd
  for (int64_t i = done; i < count; ++i) {
    if constexpr (std::is_class_v<To>) {
      to[i].bits = cast<To, From>(from[i]).bits;  // a copy of the struct is not vectorized
    } else {
      to[i] = cast<To, From>(from[i]);
    }
  }
}

/// Bool is one too.
constexpr bool is_small_integer(DType dtype) {
  return !is_floating_point(dtype) && itemsize(dtype) < 4;
}

/// The dtypes after these are lowered, and reach no kernel.
constexpr size_t kDTypes = std::tuple_size_v<Elements>;

template <size_t to, size_t from>
constexpr TileCast choose_cast() {
  constexpr DType kTo = kAllDTypes[to];
  constexpr DType kFrom = kAllDTypes[from];
  if constexpr (compute_dtype(kTo) == kTo || compute_dtype(kFrom) == kFrom ||
                (is_small_integer(kTo) && is_small_integer(kFrom))) {
    return cast_loop<std::tuple_element_t<to, Elements>, std::tuple_element_t<from, Elements>>;
  }
  return nullptr;
}

template <size_t... pairs>
constexpr auto all_casts(std::index_sequence<pairs...> /*all*/) {
  return std::array{choose_cast<pairs / kDTypes, pairs % kDTypes>()...};
}

}  // namespace

void repeat(std::byte* to, const std::byte* vector, int64_t bytes) {
  const hn::CappedTag<uint64_t, kVectorBytes / sizeof(uint64_t)> d;
  const auto step = static_cast<int64_t>(hn::Lanes(d) * sizeof(uint64_t));
  const auto words = hn::LoadU(d, reinterpret_cast<const uint64_t*>(vector));
  for (; bytes >= step; bytes -= step, to += step)
    hn::StoreU(words, d, reinterpret_cast<uint64_t*>(to));
  std::memcpy(to, vector, bytes);
}

TileCast cast_for(DType to, DType from) {
  static constexpr auto kCasts = all_casts(std::make_index_sequence<kDTypes * kDTypes>());
  if (is_lowered(to) || is_lowered(from)) refuse_lowered(is_lowered(to) ? to : from);
  return kCasts[static_cast<size_t>(to) * kDTypes + static_cast<size_t>(from)];
}

}  // namespace plait::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace plait::cpu {

HWY_EXPORT(cast_for);
HWY_EXPORT(repeat);

void repeat_vector(std::byte* to, const std::byte* vector, int64_t bytes) {
  HWY_DYNAMIC_DISPATCH(repeat)(to, vector, bytes);
}

TileCast tile_cast(DType to, DType from) { return HWY_DYNAMIC_DISPATCH(cast_for)(to, from); }

}  // namespace plait::cpu
#endif
