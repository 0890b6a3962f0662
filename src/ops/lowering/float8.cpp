#include "ops/lowering/float8.h"

#include <cmath>
#include <limits>

#include "core/float8.h"
#include "ops/pointwise/formulas.h"

// Powers of two are built from the exponent's bits, since a device's exp2 need not be exact.

namespace plait {
Expr from_float8(const Expr& byte, DType dtype) {
  const Float8Encoding encoding = encoding_of(dtype);
  const Expr is_negative = byte >= kFloat8Sign;
  const Expr magnitude = byte - is_negative * kFloat8Sign;
  // The subnormal numbers are spaced as the least normal ones are.
  Expr count = magnitude;
  Expr spacing = encoding.least_normal / encoding.steps;
  for (int bit = encoding.top_exponent_bit; bit > 0; bit /= 2) {
    const Expr is_set = count >= (bit + 1) * encoding.steps;
    count = count - is_set * (bit * encoding.steps);
    spacing = spacing * where(is_set, std::ldexp(1.0, bit), 1);
  }
  Expr size = count * spacing;
  if (encoding.has_infinity) {
    size = where(magnitude == encoding.last_byte, std::numeric_limits<double>::infinity(), size);
  }
  size = where(magnitude > encoding.last_byte, std::numeric_limits<double>::quiet_NaN(), size);
  return where(is_negative, -size, size);
}

Expr to_float8(const Expr& value, DType dtype) {
  const Float8Encoding encoding = encoding_of(dtype);
  Expr count = abs(value) * (encoding.steps / encoding.least_normal);
  Expr skipped = 0;
  for (int bit = encoding.top_exponent_bit; bit > 0; bit /= 2) {
    const Expr is_set = count >= std::ldexp(encoding.steps, bit);
    count = count * where(is_set, std::ldexp(1.0, -bit), 1);
    skipped = skipped + is_set * (bit * encoding.steps);
  }
  const Expr magnitude = min(skipped + round(count), encoding.last_byte);
  return where(isnan(value), kFloat8Nan, magnitude) + (copysign(1, value) < 0) * kFloat8Sign;
}

}  // namespace plait
