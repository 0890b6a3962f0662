#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <iosfwd>
#include <string_view>
#include <type_traits>

#include "plait/half.h"

namespace plait {

/// Plug-ins are compiled with these numbers, so new dtypes go at the end, and the order means
/// nothing.
enum class DType : uint8_t {
  Bool,
  UInt8,
  Int8,
  Int16,
  Int32,
  Int64,
  Float16,
  BFloat16,
  Float32,
  Float64,
  UInt16,
  UInt32,
  UInt64,
};

inline constexpr std::array kAllDTypes = {
    DType::Bool,   DType::UInt8,   DType::Int8,     DType::Int16,   DType::Int32,
    DType::Int64,  DType::Float16, DType::BFloat16, DType::Float32, DType::Float64,
    DType::UInt16, DType::UInt32,  DType::UInt64};

/// Bytes per element.
constexpr int64_t itemsize(DType dtype) {
  constexpr std::array<int64_t, kAllDTypes.size()> kSizes = {1, 1, 1, 2, 4, 8, 2, 2, 4, 8, 2, 4, 8};
  return kSizes[static_cast<size_t>(dtype)];
}

constexpr bool is_half(DType dtype) { return dtype == DType::Float16 || dtype == DType::BFloat16; }
constexpr bool is_floating_point(DType dtype) {
  return is_half(dtype) || dtype == DType::Float32 || dtype == DType::Float64;
}
/// True for the integer types, and not for bool.
constexpr bool is_integer(DType dtype) { return dtype != DType::Bool && !is_floating_point(dtype); }
/// True for uint16, uint32 and uint64.
constexpr bool is_wide_unsigned(DType dtype) {
  return dtype == DType::UInt16 || dtype == DType::UInt32 || dtype == DType::UInt64;
}
/// Whether it holds negative numbers.
constexpr bool is_signed(DType dtype) {
  return dtype != DType::Bool && dtype != DType::UInt8 && !is_wide_unsigned(dtype);
}

/// The dtype whose elements are of the C++ type `T`.
template <typename T>
constexpr DType dtype_of() {
  using U = std::remove_cv_t<T>;
  if constexpr (std::is_same_v<U, bool>) {
    return DType::Bool;
  } else if constexpr (std::is_same_v<U, uint8_t>) {
    return DType::UInt8;
  } else if constexpr (std::is_same_v<U, uint16_t>) {
    return DType::UInt16;
  } else if constexpr (std::is_same_v<U, uint32_t>) {
    return DType::UInt32;
  } else if constexpr (std::is_same_v<U, uint64_t>) {
    return DType::UInt64;
  } else if constexpr (std::is_same_v<U, int8_t>) {
    return DType::Int8;
  } else if constexpr (std::is_same_v<U, int16_t>) {
    return DType::Int16;
  } else if constexpr (std::is_same_v<U, int32_t>) {
    return DType::Int32;
  } else if constexpr (std::is_same_v<U, int64_t>) {
    return DType::Int64;
  } else if constexpr (std::is_same_v<U, Float16>) {
    return DType::Float16;
  } else if constexpr (std::is_same_v<U, BFloat16>) {
    return DType::BFloat16;
  } else if constexpr (std::is_same_v<U, float>) {
    return DType::Float32;
  } else {
    static_assert(std::is_same_v<U, double>, "no dtype has elements of this type");
    return DType::Float64;
  }
}

/// The smallest dtype that holds both, by PyTorch's table.
DType promote_types(DType a, DType b);

/// False where the cast would lose a kind: floating point to integer, or a number to bool.
bool can_cast(DType from, DType to);

/// The floating-point dtype of new tensors; float32 at the start.
DType get_default_dtype();
void set_default_dtype(DType dtype);

/// Gives "float32".
std::string_view to_string(DType dtype);
std::ostream& operator<<(std::ostream& stream, DType dtype);

}  // namespace plait
