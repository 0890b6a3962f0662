#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <iosfwd>
#include <string_view>
#include <type_traits>

#include "plait/half.h"

namespace plait {

/// Plug-ins are compiled with these numbers, so new dtypes go at the end. The order means nothing;
/// `traits_of` says what a dtype is.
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
  Complex64,
  Complex128,
  Float8E4M3FN,
  Float8E5M2,
};

/// In promotion, each kind outranks those before it.
enum class DTypeKind : uint8_t { Bool, Integer, Floating, Complex };

struct DTypeTraits {
  DType dtype;
  std::string_view name;
  DTypeKind kind;
  uint8_t itemsize;
  bool is_signed;
  /// What kernels and devices see of its memory.
  DType stored_as = dtype;
};

inline constexpr auto kDTypeTraits = std::to_array<DTypeTraits>({
    {DType::Bool, "bool", DTypeKind::Bool, 1, false},
    {DType::UInt8, "uint8", DTypeKind::Integer, 1, false},
    {DType::Int8, "int8", DTypeKind::Integer, 1, true},
    {DType::Int16, "int16", DTypeKind::Integer, 2, true},
    {DType::Int32, "int32", DTypeKind::Integer, 4, true},
    {DType::Int64, "int64", DTypeKind::Integer, 8, true},
    {DType::Float16, "float16", DTypeKind::Floating, 2, true},
    {DType::BFloat16, "bfloat16", DTypeKind::Floating, 2, true},
    {DType::Float32, "float32", DTypeKind::Floating, 4, true},
    {DType::Float64, "float64", DTypeKind::Floating, 8, true},
    {DType::UInt16, "uint16", DTypeKind::Integer, 2, false},
    {DType::UInt32, "uint32", DTypeKind::Integer, 4, false},
    {DType::UInt64, "uint64", DTypeKind::Integer, 8, false},
    {DType::Complex64, "complex64", DTypeKind::Complex, 8, true, DType::Float32},
    {DType::Complex128, "complex128", DTypeKind::Complex, 16, true, DType::Float64},
    {DType::Float8E4M3FN, "float8_e4m3fn", DTypeKind::Floating, 1, true, DType::UInt8},
    {DType::Float8E5M2, "float8_e5m2", DTypeKind::Floating, 1, true, DType::UInt8},
});

inline constexpr auto kAllDTypes = [] {
  std::array<DType, kDTypeTraits.size()> all{};
  for (size_t i = 0; i < all.size(); ++i) all[i] = kDTypeTraits[i].dtype;
  return all;
}();

constexpr const DTypeTraits& traits_of(DType dtype) {
  return kDTypeTraits[static_cast<size_t>(dtype)];
}
constexpr DTypeKind kind_of(DType dtype) { return traits_of(dtype).kind; }
/// Bytes per element.
constexpr int64_t itemsize(DType dtype) { return traits_of(dtype).itemsize; }

/// True for the integer types, and not for bool.
constexpr bool is_integer(DType dtype) { return kind_of(dtype) == DTypeKind::Integer; }
/// False for the complex types, as in PyTorch.
constexpr bool is_floating_point(DType dtype) { return kind_of(dtype) == DTypeKind::Floating; }
constexpr bool is_complex(DType dtype) { return kind_of(dtype) == DTypeKind::Complex; }
/// True for the floating-point and the complex types, which alone can have gradients.
constexpr bool is_differentiable(DType dtype) { return kind_of(dtype) >= DTypeKind::Floating; }
/// Whether it holds negative numbers.
constexpr bool is_signed(DType dtype) { return traits_of(dtype).is_signed; }
constexpr bool is_half(DType dtype) { return is_floating_point(dtype) && itemsize(dtype) == 2; }
constexpr bool is_float8(DType dtype) { return is_floating_point(dtype) && itemsize(dtype) == 1; }
/// True for uint16, uint32 and uint64.
constexpr bool is_wide_unsigned(DType dtype) { return !is_signed(dtype) && itemsize(dtype) > 1; }

/// That of a complex dtype's two parts. Any other dtype gives itself.
constexpr DType real_dtype(DType dtype) {
  return is_complex(dtype) ? traits_of(dtype).stored_as : dtype;
}
/// complex128 for float64 and for itself, and otherwise complex64.
constexpr DType complex_dtype(DType dtype) {
  return real_dtype(dtype) == DType::Float64 ? DType::Complex128 : DType::Complex64;
}

/// `std::complex<float>` and `std::complex<double>`, whose header is too heavy to include here.
template <typename T>
concept ComplexNumber = std::is_floating_point_v<typename T::value_type> &&
    requires(const T& number) {
  number.real();
  number.imag();
};

/// The dtype whose elements are of the C++ type `T`.
template <typename T>
constexpr DType dtype_of() {
  using U = std::remove_cv_t<T>;
  if constexpr (ComplexNumber<U>) {
    return complex_dtype(dtype_of<typename U::value_type>());
  } else if constexpr (std::is_same_v<U, bool>) {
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

/// False where the cast would lose a kind: complex to real, real to integer, or a number to bool.
bool can_cast(DType from, DType to);

/// The floating-point dtype of new tensors; float32 at the start.
DType get_default_dtype();
void set_default_dtype(DType dtype);

/// Gives "float32".
std::string_view to_string(DType dtype);
std::ostream& operator<<(std::ostream& stream, DType dtype);

}  // namespace plait
