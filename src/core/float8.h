#pragma once

#include <algorithm>
#include <cmath>

#include "plait/dtype.h"

namespace plait {

inline constexpr int kFloat8Sign = 128;
inline constexpr int kFloat8Nan = 127;

struct Float8Encoding {
  /// The values from one power of two to the next.
  int steps;
  int top_exponent_bit;
  double least_normal;
  /// The greatest byte without a sign that is no NaN.
  int last_byte;
  bool has_infinity;
};

constexpr Float8Encoding encoding_of(DType dtype) {
  return dtype == DType::Float8E4M3FN ? Float8Encoding{8, 8, 0x1p-6, 126, false}
                                      : Float8Encoding{4, 16, 0x1p-14, 124, true};
}

inline double float8_value(int byte, DType dtype) {
  const Float8Encoding encoding = encoding_of(dtype);
  const int magnitude = byte % kFloat8Sign;
  const int exponent = std::max(magnitude / encoding.steps - 1, 0);
  double size = std::ldexp(encoding.least_normal / encoding.steps, exponent) *
                (magnitude - exponent * encoding.steps);
  if (encoding.has_infinity && magnitude == encoding.last_byte) size = HUGE_VAL;
  if (magnitude > encoding.last_byte) size = NAN;
  return byte >= kFloat8Sign ? -size : size;
}

}  // namespace plait
