#pragma once

// The table of pointwise ops. One row gives an op, its gradients of every order, and its function,
// `out` form, method and in-place method in C++ and in Python.
//
//   UNARY(name, rule, formula, dx, doc)                      operand x
//   BINARY(name, second, rule, formula, dx, dy, doc)         operands x, y
//   TERNARY(name, second, third, rule, formula, dx, dy, dz, doc)    operands x, y, z
//
// `second` and `third` name the arguments after `input`. The `_WITH` forms take the name and the
// default of one more number, `k`, after those. A derivative can read the operands, the result
// `out` and the result's gradient `g`; only what it reads is saved. `none` marks an operand that
// has no gradient. Rules are in src/ops/pointwise/pointwise.h, and the functions of formulas in
// src/core/expression.h, src/ops/pointwise/formulas.h and src/ops/pointwise/row_formulas.h.

// clang-format off
#define PLAIT_POINTWISE_TABLE(UNARY, UNARY_WITH, BINARY, BINARY_WITH, TERNARY, TERNARY_WITH) \
  BINARY_WITH(add, other, alpha, 1, Promote, fma(k, y, x), g, g * k, "input + alpha * other.") \
  BINARY_WITH(sub, other, alpha, 1, Numeric, x - k * y, g, -g * k, "input - alpha * other.") \
  BINARY(mul, other, Promote, x * y, g * y, g * x, "input * other.") \
  BINARY(true_divide, other, ToFloat, x / y, g / y, -g * (x / y) / y, "input / other, in floating point.") \
  BINARY(floor_divide, other, Numeric, floor_quotient(x, y), 0, 0, "input / other, rounded down.") \
  BINARY(remainder, other, Numeric, floor_remainder(x, y), g, -g * floor_quotient(x, y), "The remainder of a division, with the sign of other.") \
  BINARY(fmod, other, Numeric, fmod(x, y), g, -g * trunc(x / y), "The remainder of a division, with the sign of input.") \
  BINARY(pow, exponent, Power, pow(x, y), where(y == 0, 0, g * y * pow(x, y - 1)), where(x == 0 && y >= 0, 0, g * out * log(x)), "input to the power of exponent.") \
  BINARY(maximum, other, Promote, max(x, y), share_of_max(g, x, y), share_of_max(g, y, x), "The larger value; NaN wins.") \
  BINARY(minimum, other, Promote, min(x, y), share_of_max(g, y, x), share_of_max(g, x, y), "The smaller value; NaN wins.") \
  BINARY(fmax, other, Promote, where(x < y || isnan(x), y, x), share_of_number(g, x, y, x, y), g - share_of_number(g, x, y, x, y), "The larger value; NaN loses.") \
  BINARY(fmin, other, Promote, where(y < x || isnan(x), y, x), share_of_number(g, x, y, y, x), g - share_of_number(g, x, y, y, x), "The smaller value; NaN loses.") \
  BINARY(copysign, other, ToFloat, copysign(x, y), g * sign(x) * copysign(1, y), 0, "The size of input with the sign of other.") \
  BINARY(heaviside, values, Promote, where(x == 0, y, x > 0), 0, where(x == 0, g, 0), "0 for a negative input, 1 for a positive one, and values for zero.") \
  BINARY(hypot, other, Floating, hypotenuse(x, y), g * (x / out), g * (y / out), "sqrt(input^2 + other^2), without overflow on the way.") \
  BINARY(ldexp, other, ToFloat, times_power_of_two(x, y), times_power_of_two(g, y), g * out * kLn2, "input * 2^other.") \
  BINARY(gcd, other, Integral, gcd(x, y), none, none, "The greatest common divisor.") \
  BINARY(lcm, other, Integral, abs(x / where(x == 0, 1, gcd(x, y)) * y), none, none, "The least common multiple.") \
  TERNARY(lerp, end, weight, Floating, interpolate(x, y, z), g * (1 - z), g * z, g * (y - x), "input + weight * (end - input).") \
  TERNARY_WITH(addcmul, tensor1, tensor2, value, 1, Numeric, fma(k * y, z, x), g, g * k * z, g * k * y, "input + value * tensor1 * tensor2.") \
  TERNARY_WITH(addcdiv, tensor1, tensor2, value, 1, Floating, x + k * y / z, g, g * k / z, -g * k * y / (z * z), "input + value * tensor1 / tensor2.") \
  \
  UNARY(neg, Numeric, -x, -g, "-input.") \
  UNARY(abs, Numeric, abs(x), g * sign(x), "The absolute value.") \
  UNARY(sign, Promote, sign(x), 0, "-1, 0 or 1; 0 for NaN.") \
  UNARY(square, Widen, x * x, 2 * g * x, "input * input.") \
  UNARY(reciprocal, ToFloat, 1 / x, -g * out * out, "1 / input.") \
  UNARY(sqrt, ToFloat, sqrt(x), g / (2 * out), "The square root.") \
  UNARY(rsqrt, ToFloat, 1 / sqrt(x), -0.5 * g * out * out * out, "1 / sqrt(input).") \
  UNARY(floor, Numeric, floor(x), 0, "Rounds down.") \
  UNARY(ceil, Numeric, ceil(x), 0, "Rounds up.") \
  UNARY(trunc, Numeric, trunc(x), 0, "Rounds towards zero.") \
  UNARY(frac, Floating, x - trunc(x), g, "The part after the point, with the sign of input.") \
  UNARY(deg2rad, ToFloat, x * (kPi / 180), g * (kPi / 180), "Degrees to radians.") \
  UNARY(rad2deg, ToFloat, x * (180 / kPi), g * (180 / kPi), "Radians to degrees.") \
  \
  UNARY(exp, ToFloat, exp(x), g * out, "e to the power of input.") \
  UNARY(exp2, ToFloat, exp2(x), g * out * kLn2, "2 to the power of input.") \
  UNARY(expm1, ToFloat, expm1(x), g * (out + 1), "exp(input) - 1, accurate near zero.") \
  UNARY(log, ToFloat, log(x), g / x, "The natural logarithm.") \
  UNARY(log1p, ToFloat, log1p(x), g / (1 + x), "log(1 + input), accurate near zero.") \
  UNARY(log2, ToFloat, log2(x), g / (x * kLn2), "The logarithm to base 2.") \
  UNARY(log10, ToFloat, log10(x), g / (x * kLn10), "The logarithm to base 10.") \
  BINARY(logaddexp, other, Floating, max(x, y) + log1p(exp(-gap(x, y))), g * sigmoid(x - y), g * sigmoid(y - x), "log(exp(input) + exp(other)), without overflow on the way.") \
  BINARY(logaddexp2, other, Floating, max(x, y) + log1p(exp2(-gap(x, y))) * (1 / kLn2), g / (1 + exp2(y - x)), g / (1 + exp2(x - y)), "log2(2^input + 2^other), without overflow on the way.") \
  BINARY(xlogy, other, ToFloat, where(x == 0 && !isnan(y), 0, x * log(y)), where(x == 0 && y <= 0, 0, g * log(y)), g * x / y, "input * log(other), and 0 where input is 0.") \
  \
  UNARY(sin, ToFloat, sin(x), g * cos(x), "The sine.") \
  UNARY(cos, ToFloat, cos(x), -g * sin(x), "The cosine.") \
  UNARY(tan, ToFloat, sin(x) / cos(x), g * (1 + out * out), "The tangent.") \
  UNARY(asin, ToFloat, atan2(x, other_leg(x)), g / other_leg(x), "The inverse sine.") \
  UNARY(acos, ToFloat, atan2(other_leg(x), x), -g / other_leg(x), "The inverse cosine.") \
  UNARY(atan, ToFloat, atan2(x, 1), g / (1 + x * x), "The inverse tangent.") \
  BINARY(atan2, other, ToFloat, atan2(x, y), over_squared_norm(g * y, x, y), over_squared_norm(-g * x, x, y), "The angle of the point (other, input).") \
  UNARY(sinh, ToFloat, sinh(x), g * cosh(x), "The hyperbolic sine.") \
  UNARY(cosh, ToFloat, cosh(x), g * sinh(x), "The hyperbolic cosine.") \
  UNARY(asinh, ToFloat, asinh(x), g / sqrt(x * x + 1), "The inverse hyperbolic sine.") \
  UNARY(acosh, ToFloat, acosh(x), g / sqrt((x - 1) * (x + 1)), "The inverse hyperbolic cosine.") \
  UNARY(atanh, ToFloat, atanh(x), g / ((1 - x) * (1 + x)), "The inverse hyperbolic tangent.") \
  UNARY(sinc, ToFloat, where(x == 0, 1, sin(kPi * x) / (kPi * x)), where(x == 0, 0, g * (cos(kPi * x) - out) / x), "sin(pi * input) / (pi * input), and 1 at zero.") \
  \
  UNARY(lgamma, ToFloat, lgamma(x), g * polygamma(0, x), "The logarithm of the size of the gamma function.") \
  UNARY(digamma, ToFloat, polygamma(0, x), g * polygamma(1, x), "The derivative of lgamma.") \
  UNARY(erfc, ToFloat, erfc(x), -g * kTwoOverRootPi * exp(-x * x), "1 - erf(input), accurate where that is small.") \
  UNARY(erfinv, ToFloat, erfinv(x, 1 - abs(x)), g * exp(out * out) / kTwoOverRootPi, "The inverse of erf.") \
  UNARY(erf, ToFloat, erf(x), g * kTwoOverRootPi * exp(-x * x), "The error function.") \
  \
  UNARY(tanh, ToFloat, tanh(x), g * (1 - out * out), "The hyperbolic tangent.") \
  UNARY(sigmoid, ToFloat, sigmoid(x), g * out * (1 - out), "1 / (1 + exp(-input)).") \
  UNARY(relu, Numeric, max(x, 0), where(out <= 0, 0, g), "max(input, 0).") \
  UNARY(silu, Floating, x / (1 + exp(-x)), g * sigmoid(x) * (1 + x * (1 - sigmoid(x))), "input * sigmoid(input).") \
  UNARY_WITH(leaky_relu, negative_slope, 0.01, Floating, where(x > 0, x, k * x), where(x > 0, g, k * g), "input where it is positive, otherwise negative_slope * input.") \
  \
  BINARY(lt, other, Compare, x < y, none, none, "input < other.") \
  BINARY(le, other, Compare, x <= y, none, none, "input <= other.") \
  BINARY(gt, other, Compare, x > y, none, none, "input > other.") \
  BINARY(ge, other, Compare, x >= y, none, none, "input >= other.") \
  BINARY(eq, other, Compare, x == y, none, none, "input == other.") \
  BINARY(ne, other, Compare, x != y, none, none, "input != other.") \
  UNARY(isnan, Compare, isnan(x), none, "Whether input is NaN.") \
  UNARY(isinf, Compare, isinf(x), none, "Whether input is infinite.") \
  UNARY(isposinf, Compare, x > 0 && isnan(x - x), none, "Whether input is positive infinity.") \
  UNARY(isneginf, Compare, x < 0 && isnan(x - x), none, "Whether input is negative infinity.") \
  UNARY(signbit, Compare, copysign(1, x) < 0, none, "Whether input is negative, or a negative zero.") \
  UNARY(isfinite, Compare, !isnan(x - x), none, "Whether input is neither infinite nor NaN.") \
  UNARY(logical_not, Logical, x == 0, none, "Whether input is zero.") \
  BINARY(logical_and, other, Logical, x != 0 && y != 0, none, none, "Whether both are non-zero.") \
  BINARY(logical_or, other, Logical, x != 0 || y != 0, none, none, "Whether either is non-zero.") \
  BINARY(logical_xor, other, Logical, (x != 0) != (y != 0), none, none, "Whether exactly one is non-zero.") \
  UNARY(bitwise_not, Bitwise, x ^ all_bits, none, "Flips every bit; for bool, logical_not.") \
  BINARY(bitwise_left_shift, other, Integral, x << y, none, none, "input << other.") \
  BINARY(bitwise_right_shift, other, Integral, x >> y, none, none, "input >> other, which keeps the sign.") \
  BINARY(bitwise_and, other, Bitwise, x & y, none, none, "input & other.") \
  BINARY(bitwise_or, other, Bitwise, x | y, none, none, "input | other.") \
  BINARY(bitwise_xor, other, Bitwise, x ^ y, none, none, "input ^ other.")
// clang-format on
