#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <type_traits>

#include "backends/cpu/programs/tile_loops.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/programs/tile_reducers.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

// Most of these are plain loops, which the compiler vectorizes. The order of operations is
// written out, so every target gives the same bits, but where a square is fused into its sum.

HWY_BEFORE_NAMESPACE();
namespace plait::cpu::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

template <typename T>
using Total = std::conditional_t<std::is_floating_point_v<T>, double,
                                 std::conditional_t<std::is_signed_v<T>, int64_t, uint64_t>>;

template <Reducer reducer, typename T>
HWY_INLINE T combine(T a, T b) {
  if constexpr (reducer == Reducer::Max || reducer == Reducer::Min) {
    const T better = (reducer == Reducer::Max ? a > b : a < b) ? a : b;
    return a != a ? a : better;  // NOLINT(misc-redundant-expression): NaN wins
  } else if constexpr (std::is_integral_v<T>) {
    const auto wrapping = static_cast<std::make_unsigned_t<T>>(a);
    return static_cast<T>(reducer == Reducer::Sum ? wrapping + b : wrapping * b);
  } else {
    return reducer == Reducer::Sum ? a + b : a * b;
  }
}

template <Reducer reducer, typename T>
constexpr T identity() {
  using Limits = std::numeric_limits<T>;
  if (reducer == Reducer::Max) return Limits::has_infinity ? -Limits::infinity() : Limits::lowest();
  if (reducer == Reducer::Min) return Limits::has_infinity ? Limits::infinity() : Limits::max();
  return reducer == Reducer::Sum ? 0 : 1;
}

/// Folds the upper half of the lanes onto the lower until one is left.
template <Reducer reducer, int64_t kWidth, typename T>
HWY_INLINE T fold(T* lanes) {
  if constexpr (kWidth == 1) {
    return lanes[0];
  } else {
#pragma omp simd
    for (int64_t j = 0; j < kWidth / 2; ++j)
      lanes[j] = combine<reducer>(lanes[j], lanes[j + kWidth / 2]);
    return fold<reducer, kWidth / 2>(lanes);
  }
}

/// An extreme of NaN may be anything.
template <Reducer reducer, class V>
HWY_INLINE V combine_vectors(V a, V b) {
  if constexpr (reducer == Reducer::Max || reducer == Reducer::Min) {
    return reducer == Reducer::Max ? hn::Max(a, b) : hn::Min(a, b);
  } else {
    return reducer == Reducer::Sum ? hn::Add(a, b) : hn::Mul(a, b);
  }
}

/// The value itself for Input, its square for Mul, and its size for Abs.
template <Opcode kTerm, typename V>
HWY_INLINE V term(V value) {
  if constexpr (kTerm == Opcode::Input) {
    return value;
  } else if constexpr (std::is_floating_point_v<V>) {
    return kTerm == Opcode::Mul ? value * value : std::abs(value);
  } else {
    return kTerm == Opcode::Mul ? hn::Mul(value, value) : hn::Abs(value);
  }
}

/// Combines `count` terms, a positive multiple of `kLanes`, into that many lanes.
template <Reducer reducer, int64_t kLanes, Opcode kTerm, typename T>
HWY_INLINE void combine_lanes(T* lanes, const T* values, int64_t count) {
  if constexpr (std::is_integral_v<T>) {
    std::copy_n(values, kLanes, lanes);
    for (int64_t i = kLanes; i < count; i += kLanes) {
#pragma omp simd
      for (int64_t j = 0; j < kLanes; ++j) lanes[j] = combine<reducer>(lanes[j], values[i + j]);
    }
  } else {
    // The compiler would keep the lanes in memory.
    constexpr hn::CappedTag<T, kVectorBytes / sizeof(T)> d;
    constexpr auto kWidth = static_cast<int64_t>(hn::MaxLanes(d));
    constexpr int64_t kCount = kLanes / kWidth;
    constexpr bool kIsExtreme = reducer == Reducer::Max || reducer == Reducer::Min;
    std::array<decltype(hn::Zero(d)), kCount> vectors;
    // NaN is noted apart, since testing the running extreme would lengthen each step.
    auto nans = hn::Zero(d);
    const auto load = [&](int64_t i) HWY_ATTR {
      const auto value = term<kTerm>(hn::LoadU(d, values + i));
      if constexpr (kIsExtreme) nans = hn::Or(nans, hn::IfThenElseZero(hn::IsNaN(value), value));
      return value;
    };
#pragma GCC unroll 32
    for (int64_t j = 0; j < kCount; ++j) vectors[j] = load(j * kWidth);
    for (int64_t i = kLanes; i < count; i += kLanes) {
#pragma GCC unroll 32
      for (int64_t j = 0; j < kCount; ++j) {
        vectors[j] = combine_vectors<reducer>(vectors[j], load(i + j * kWidth));
      }
    }
    if constexpr (kIsExtreme) vectors[0] = hn::IfThenElse(hn::IsNaN(nans), nans, vectors[0]);
#pragma GCC unroll 32
    for (int64_t j = 0; j < kCount; ++j) hn::StoreU(vectors[j], d, lanes + j * kWidth);
  }
}

template <Reducer reducer, typename T, Opcode kTerm = Opcode::Input>
void each_row(void* untyped, const std::byte* tile, int64_t rows, int64_t columns) {
  constexpr int64_t kLanes = 2 * kVectorBytes / sizeof(T);
  auto* totals = static_cast<Total<T>*>(untyped);
  const T* row = reinterpret_cast<const T*>(tile);
  for (int64_t r = 0; r < rows; ++r, row += columns) {
    T value = identity<reducer, T>();
    int64_t i = 0;
    if (columns >= kLanes) {
      std::array<T, kLanes> lanes;
      i = columns / kLanes * kLanes;
      combine_lanes<reducer, kLanes, kTerm>(lanes.data(), row, i);
      value = fold<reducer, kLanes>(lanes.data());
    }
    for (; i < columns; ++i) value = combine<reducer>(value, term<kTerm>(row[i]));
    totals[r] = combine<reducer, Total<T>>(totals[r], value);
  }
}

template <Reducer reducer, typename T, Opcode kTerm = Opcode::Input>
void each_column(void* untyped, const std::byte* tile, int64_t rows, int64_t columns) {
  auto* totals = static_cast<Total<T>*>(untyped);
  const T* row = reinterpret_cast<const T*>(tile);
  if constexpr (reducer == Reducer::Sum && std::is_same_v<T, float>) {
    for (; rows >= kGroupedRows; rows -= kGroupedRows, row += kGroupedRows * columns) {
#pragma omp simd
      for (int64_t c = 0; c < columns; ++c) {
        float group = term<kTerm>(row[c]);
#pragma GCC unroll 8
        for (int64_t r = 1; r < kGroupedRows; ++r) group += term<kTerm>(row[r * columns + c]);
        totals[c] += group;
      }
    }
  }
  for (int64_t r = 0; r < rows; ++r, row += columns) {
#pragma omp simd
    for (int64_t c = 0; c < columns; ++c)
      totals[c] = combine<reducer, Total<T>>(totals[c], term<kTerm>(row[c]));
  }
}

template <Reducer reducer, typename T>
void clear(void* totals, int64_t count) {
  std::fill_n(static_cast<Total<T>*>(totals), count, identity<reducer, Total<T>>());
}

template <Reducer reducer, typename T, Opcode kTerm = Opcode::Input>
constexpr TileReducer kLoops = {each_row<reducer, T, kTerm>, each_column<reducer, T, kTerm>,
                                clear<reducer, T>};

template <Reducer reducer>
TileReducer loops_for(DType compute) {
  if (compute == DType::Float32) return kLoops<reducer, float>;
  if (compute == DType::Float64) return kLoops<reducer, double>;
  if (compute == DType::UInt64) return kLoops<reducer, uint64_t>;
  return compute == DType::Int32 ? kLoops<reducer, int32_t> : kLoops<reducer, int64_t>;
}

}  // namespace

TileReducer reducer_for(Reducer reducer, DType compute) {
  if (reducer == Reducer::Sum) return loops_for<Reducer::Sum>(compute);
  if (reducer == Reducer::Product) return loops_for<Reducer::Product>(compute);
  return reducer == Reducer::Min ? loops_for<Reducer::Min>(compute)
                                 : loops_for<Reducer::Max>(compute);
}

TileReducer sum_for(Opcode opcode, DType compute) {
  constexpr Reducer kSum = Reducer::Sum;
  if (compute == DType::Float32) {
    return opcode == Opcode::Mul ? kLoops<kSum, float, Opcode::Mul>
                                 : kLoops<kSum, float, Opcode::Abs>;
  }
  return opcode == Opcode::Mul ? kLoops<kSum, double, Opcode::Mul>
                               : kLoops<kSum, double, Opcode::Abs>;
}

}  // namespace plait::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace plait::cpu {

HWY_EXPORT(reducer_for);
HWY_EXPORT(sum_for);

TileReducer tile_sum_of(Opcode opcode, DType compute) {
  return HWY_DYNAMIC_DISPATCH(sum_for)(opcode, compute);
}

TileReducer tile_reducer(Reducer reducer, DType compute) {
  return HWY_DYNAMIC_DISPATCH(reducer_for)(reducer, compute);
}

}  // namespace plait::cpu
#endif
