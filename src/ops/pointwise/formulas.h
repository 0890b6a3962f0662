#pragma once

#include <numbers>

#include "core/expression.h"

// Parts of formulas that several ops share, or that are too long for a table row.

namespace plait {

inline constexpr double kLn2 = std::numbers::ln2;
inline constexpr double kTwoOverRootPi = 2 * std::numbers::inv_sqrtpi;

inline Expr isnan(const Expr& x) {
  return x != x;  // NOLINT(misc-redundant-expression)
}

inline Expr sign(const Expr& x) { return (x > 0) - (x < 0); }

inline Expr sigmoid(const Expr& x) { return 1 / (1 + exp(-x)); }

/// Whether truncating x / y rounds up, so that floor division differs from it.
inline Expr truncates_upwards(const Expr& x, const Expr& y) {
  const Expr rest = fmod(x, y);
  return rest != 0 && (rest < 0) != (y < 0);
}

inline Expr floor_remainder(const Expr& x, const Expr& y) {
  return where(truncates_upwards(x, y), fmod(x, y) + y, fmod(x, y));
}

/// By way of the exact remainder, since x / y can round up to a whole number. A zero has the sign
/// of x / y.
inline Expr floor_quotient(const Expr& x, const Expr& y) {
  const Expr whole = round((x - fmod(x, y)) / y) - truncates_upwards(x, y);
  return where(y == 0, x / y, where(whole == 0, x / y * 0, whole));
}

/// The gradient of max(x, y) for x. A tie is shared.
inline Expr share_of_max(const Expr& g, const Expr& x, const Expr& y) {
  return where(x < y, 0, where(x == y, g * 0.5, g));
}

/// Measured from the nearer end, so that weights 0 and 1 give the ends exactly.
inline Expr interpolate(const Expr& start, const Expr& end, const Expr& weight) {
  const Expr near_start = abs(weight) < 0.5;
  return fma(where(near_start, weight, weight - 1), end - start, where(near_start, start, end));
}

}  // namespace plait
