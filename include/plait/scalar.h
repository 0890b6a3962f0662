#pragma once

#include <concepts>
#include <cstdint>
#include <string>
#include <type_traits>

#include "plait/dtype.h"

namespace plait {

/// A bool, an integer or a floating-point number. In promotion only its kind counts, as for a
/// Python number in PyTorch.
class Scalar {
 public:
  constexpr Scalar() = default;
  template <std::same_as<bool> Bool>
  constexpr Scalar(Bool value) : integer_(value ? 1 : 0), dtype_(DType::Bool) {}
  template <std::integral Int>
  requires(!std::same_as<Int, bool>) constexpr Scalar(Int value)
      : integer_(static_cast<int64_t>(value)),
        dtype_(std::is_unsigned_v<Int> && integer_ < 0 ? DType::UInt64 : DType::Int64) {}
  template <std::floating_point Float>
  constexpr Scalar(Float value) : real_(static_cast<double>(value)), dtype_(DType::Float64) {}

  /// Bool, Int64 or Float64; UInt64 for an integer from 2^63 on.
  constexpr DType dtype() const { return dtype_; }
  constexpr bool is_floating_point() const { return dtype_ == DType::Float64; }

  /// The value, cast to `T`.
  template <typename T>
  constexpr T as() const {
    using Wide = std::conditional_t<std::is_class_v<T>, float, T>;
    if (dtype_ == DType::UInt64) return T(static_cast<Wide>(static_cast<uint64_t>(integer_)));
    return T(is_floating_point() ? static_cast<Wide>(real_) : static_cast<Wide>(integer_));
  }

  /// Whether `dtype` holds the value without overflow. Rounding and truncation are allowed.
  bool fits(DType dtype) const;

 private:
  union {
    int64_t integer_ = 0;
    double real_;
  };
  DType dtype_ = DType::Int64;
};

std::string to_string(Scalar scalar);

}  // namespace plait
