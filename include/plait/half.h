#pragma once

#include <bit>
#include <cstdint>

namespace plait {

/// An IEEE binary16 number. It is for storage: arithmetic happens in float.
struct Float16 {
  uint16_t bits;

  Float16() = default;

  /// Rounds to the nearest value, ties to even.
  explicit constexpr Float16(float value) : bits(0) {
    const auto word = std::bit_cast<uint32_t>(value);
    const uint32_t magnitude = word & 0x7fffffffU;
    uint32_t result = 0;
    if (magnitude >= 0x47800000U) {  // 65536 and above, or NaN
      result = magnitude > 0x7f800000U ? 0x7e00U : 0x7c00U;
    } else if (magnitude < 0x38800000U) {  // below 2^-14
      // Floats near 0.5 lie 2^-24 apart, as subnormal halves do, so this sum does the rounding.
      result = std::bit_cast<uint32_t>(std::bit_cast<float>(magnitude) + 0.5F) - 0x3f000000U;
    } else {
      result = (magnitude - kExponentShift + 0xfffU + ((magnitude >> 13) & 1U)) >> 13;
    }
    bits = static_cast<uint16_t>(result | ((word >> 16) & 0x8000U));
  }

  constexpr operator float() const {
    const uint32_t magnitude = bits & 0x7fffU;
    uint32_t word = (magnitude << 13) + kExponentShift;
    if (magnitude >= 0x7c00U) word |= 0x7f800000U;
    if (magnitude < 0x400U)
      word = std::bit_cast<uint32_t>(static_cast<float>(magnitude) * 0x1p-24F);
    return std::bit_cast<float>(word | (uint32_t{bits & 0x8000U} << 16));
  }

 private:
  static constexpr uint32_t kExponentShift = (127U - 15U) << 23;
};

/// The upper half of a float. It is for storage: arithmetic happens in float.
struct BFloat16 {
  uint16_t bits;

  BFloat16() = default;

  /// Rounds to the nearest value, ties to even.
  explicit constexpr BFloat16(float value) : bits(0) {
    const auto word = std::bit_cast<uint32_t>(value);
    const uint32_t rounded = (word + 0x7fffU + ((word >> 16) & 1U)) >> 16;
    bits = static_cast<uint16_t>((word & 0x7fffffffU) > 0x7f800000U ? 0x7fc0U : rounded);
  }

  constexpr operator float() const { return std::bit_cast<float>(uint32_t{bits} << 16); }
};

}  // namespace plait
