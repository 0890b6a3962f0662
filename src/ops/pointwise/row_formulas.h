#pragma once

#include <limits>
#include <numbers>

#include "ops/pointwise/formulas.h"

// The formulas that are too long for their row of plait/pointwise_table.h. Each holds over the
// whole range of float32 and of float64, since a Program has no types.

namespace plait {

inline constexpr double kPi = std::numbers::pi;
inline constexpr double kLn10 = std::numbers::ln10;
/// Adding 1 to this changes no double, and its square is still a float.
inline constexpr double kHuge = 1e17;

/// Without a constant for infinity, which integers lack.
inline Expr isinf(const Expr& x) {
  return isnan(x - x) && !isnan(x);
}  // NOLINT(misc-redundant-expression)

/// The gradient for x of choosing between x and y, where x is chosen if `high` exceeds `low` and a
/// NaN loses.
inline Expr share_of_number(const Expr& g, const Expr& x, const Expr& y, const Expr& high,
                            const Expr& low) {
  return where(isnan(y), g, where(isnan(x), 0, share_of_max(g, high, low)));
}

/// |x - y|, and 0 for equal infinities.
inline Expr gap(const Expr& x, const Expr& y) { return where(x == y, 0, abs(x - y)); }

/// The plain formula is exact more often, so it serves wherever the squares are in range.
inline Expr hypotenuse(const Expr& x, const Expr& y) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  const Expr longer = max(abs(x), abs(y));
  const Expr unit = where(longer > kHuge || (longer < 1 / kHuge && longer > 0), longer, 1);
  const Expr a = x / unit;
  const Expr b = y / unit;
  return where(abs(x) == kInfinity || abs(y) == kInfinity, kInfinity,
               unit * sqrt(fma(a, a, b * b)));
}

/// In three factors, since 2^y can be out of range where the result is not.
inline Expr times_power_of_two(const Expr& x, const Expr& y) {
  const Expr third = trunc(min(max(y, -3000), 3000) / 3);
  const Expr scaled = x * exp2(third) * exp2(third) * exp2(y - 2 * third);
  return where(x + x == x && !isnan(y * 0), x, scaled);
}

/// sqrt(1 - x^2), accurate near 1.
inline Expr other_leg(const Expr& x) { return sqrt((1 - x) * (1 + x)); }

/// 0 at the origin.
inline Expr over_squared_norm(const Expr& numerator, const Expr& x, const Expr& y) {
  const Expr norm = x * x + y * y;
  return where(norm == 0, 0, numerator / norm);
}

// These two go by the half argument, whose exponential overflows only after the result does.
inline Expr sinh(const Expr& x) {
  // Unlike abs(x), this has a slope at zero, where cosh's second derivative needs one.
  const Expr side = copysign(1, x);
  const Expr growth = expm1(x * side * 0.5);
  const Expr root = growth + 1;
  return side * growth * fma(1 / root, 0.5, 0.5) * (root + 1 / root);
}

inline Expr cosh(const Expr& x) {
  const Expr root = exp(abs(x) * 0.5);
  const Expr half = root * 0.5 * root;
  return half + 0.25 / half;
}

inline Expr asinh(const Expr& x) {
  const Expr size = abs(x);
  const Expr huge = size > kHuge;
  const Expr excess = where(huge, 0, x * x / (1 + sqrt(x * x + 1)));
  return copysign(fma(huge, kLn2, log1p(size + excess)), x);
}

inline Expr acosh(const Expr& x) {
  const Expr huge = x > kHuge;
  return fma(huge, kLn2, log1p(x - 1 + where(huge, 0, sqrt(x - 1) * sqrt(x + 1))));
}

inline Expr atanh(const Expr& x) { return copysign(0.5 * log1p(2 * abs(x) / (1 - abs(x))), x); }

}  // namespace plait
