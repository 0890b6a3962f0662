#pragma once

#include <cstdint>

#include "plait/dtype.h"

// Each function calls `body.operator()<T>()`, as in `dispatch(dtype, [&]<typename T>() {...})`.
// Every case is compiled, so prefer the narrowest of them.

namespace plait {

/// True for the complex and float8 types, which are rewritten before they reach a kernel.
constexpr bool is_lowered(DType dtype) { return traits_of(dtype).stored_as != dtype; }

/// Throws, for code that is given a dtype that it has no element type for.
[[noreturn]] void refuse_lowered(DType dtype);

/// The dtype in which arithmetic on `dtype` is done: int32, int64, uint64, float32, float64 or a
/// complex one.
constexpr DType compute_dtype(DType dtype) {
  if (is_half(dtype) || is_float8(dtype)) return DType::Float32;
  if (is_differentiable(dtype) || dtype == DType::UInt64) return dtype;
  return itemsize(dtype) < 4 || dtype == DType::Int32 ? DType::Int32 : DType::Int64;
}

/// `T` is the element type.
template <typename Body>
decltype(auto) dispatch(DType dtype, Body&& body) {
  switch (dtype) {
    case DType::Bool:
      return body.template operator()<bool>();
    case DType::UInt8:
      return body.template operator()<uint8_t>();
    case DType::UInt16:
      return body.template operator()<uint16_t>();
    case DType::UInt32:
      return body.template operator()<uint32_t>();
    case DType::UInt64:
      return body.template operator()<uint64_t>();
    case DType::Int8:
      return body.template operator()<int8_t>();
    case DType::Int16:
      return body.template operator()<int16_t>();
    case DType::Int32:
      return body.template operator()<int32_t>();
    case DType::Int64:
      return body.template operator()<int64_t>();
    case DType::Float16:
      return body.template operator()<Float16>();
    case DType::BFloat16:
      return body.template operator()<BFloat16>();
    case DType::Float32:
      return body.template operator()<float>();
    case DType::Float64:
      return body.template operator()<double>();
    default:
      refuse_lowered(dtype);
  }
}

/// `T` is double for float64, and float for the other floating-point dtypes.
template <typename Body>
decltype(auto) dispatch_float(DType dtype, Body&& body) {
  if (dtype == DType::Float64) return body.template operator()<double>();
  return body.template operator()<float>();
}

/// `T` is the element type of `compute_dtype(dtype)`.
template <typename Body>
decltype(auto) dispatch_compute(DType dtype, Body&& body) {
  if (is_floating_point(dtype)) return dispatch_float(dtype, body);
  if (dtype == DType::UInt64) return body.template operator()<uint64_t>();
  if (compute_dtype(dtype) == DType::Int64) return body.template operator()<int64_t>();
  return body.template operator()<int32_t>();
}

/// `T` is an unsigned integer as wide as an element, for code that only moves data.
template <typename Body>
decltype(auto) dispatch_itemsize(DType dtype, Body&& body) {
  switch (itemsize(dtype)) {
    case 1:
      return body.template operator()<uint8_t>();
    case 2:
      return body.template operator()<uint16_t>();
    case 4:
      return body.template operator()<uint32_t>();
    default:
      return body.template operator()<uint64_t>();
  }
}

}  // namespace plait
