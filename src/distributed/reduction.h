#pragma once

#include <algorithm>
#include <cstdint>
#include <type_traits>

#include "plait/distributed/collectives.h"
#include "plait/dtype.h"

// The arithmetic of reductions.

namespace plait::distributed {

/// Calls `visit(dtype, a value of its C++ type)` for each dtype that is reduced.
void each_reduced_type(const auto& visit) {
  visit(DType::UInt8, uint8_t{});
  visit(DType::UInt16, uint16_t{});
  visit(DType::UInt32, uint32_t{});
  visit(DType::UInt64, uint64_t{});
  visit(DType::Int8, int8_t{});
  visit(DType::Int16, int16_t{});
  visit(DType::Int32, int32_t{});
  visit(DType::Int64, int64_t{});
  visit(DType::Float32, float{});
  visit(DType::Float64, double{});
}

/// Integers wrap around, and NaN wins a minimum or maximum.
template <typename T>
void combine(ReduceOp op, const T* from, T* into, int64_t count) {
  using Wrapping = std::conditional_t<std::is_integral_v<T>, uint64_t, T>;
  const auto each = [&](auto function) {
    std::transform(from, from + count, into, into,
                   [&](T a, T b) { return static_cast<T>(function(a, b)); });
  };
  if (op == ReduceOp::Sum) each([](Wrapping a, Wrapping b) { return a + b; });
  if (op == ReduceOp::Product) each([](Wrapping a, Wrapping b) { return a * b; });
  // NOLINTBEGIN(misc-redundant-expression): true for NaN
  if (op == ReduceOp::Min) each([](T a, T b) { return a != a || a < b ? a : b; });
  if (op == ReduceOp::Max) each([](T a, T b) { return a != a || a > b ? a : b; });
  // NOLINTEND(misc-redundant-expression)
  if constexpr (std::is_integral_v<T>) {
    if (op == ReduceOp::BitAnd) each([](T a, T b) { return a & b; });
    if (op == ReduceOp::BitOr) each([](T a, T b) { return a | b; });
    if (op == ReduceOp::BitXor) each([](T a, T b) { return a ^ b; });
  }
}

/// Combines `count` elements of `from` into those of `into`.
inline void combine(ReduceOp op, DType dtype, const void* from, void* into, int64_t count) {
  each_reduced_type([&]<typename T>(DType candidate, T /*value*/) {
    if (candidate == dtype) combine(op, static_cast<const T*>(from), static_cast<T*>(into), count);
  });
}

}  // namespace plait::distributed
