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
// has no gradient. Rules are in src/ops/pointwise.h, and the functions of formulas in
// src/core/expression.h and src/ops/formulas.h.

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
  BINARY(clamp_min, min, Numeric, max(x, y), where(x >= y, g, 0), where(x < y, g, 0), "input, raised to at least min.") \
  BINARY(clamp_max, max, Numeric, min(x, y), where(x <= y, g, 0), where(x > y, g, 0), "input, lowered to at most max.") \
  TERNARY(lerp, end, weight, Floating, interpolate(x, y, z), g * (1 - z), g * z, g * (y - x), "input + weight * (end - input).") \
  TERNARY_WITH(addcmul, tensor1, tensor2, value, 1, Numeric, fma(k * y, z, x), g, g * k * z, g * k * y, "input + value * tensor1 * tensor2.") \
  TERNARY_WITH(addcdiv, tensor1, tensor2, value, 1, Floating, x + k * y / z, g, g * k / z, -g * k * y / (z * z), "input + value * tensor1 / tensor2.") \
  \
  UNARY(neg, Numeric, -x, -g, "-input.") \
  UNARY(abs, Numeric, abs(x), g * sign(x), "The absolute value.") \
  UNARY(sign, Promote, sign(x), 0, "-1, 0 or 1; 0 for NaN.") \
  UNARY(square, Numeric, x * x, 2 * g * x, "input * input.") \
  UNARY(reciprocal, ToFloat, 1 / x, -g * out * out, "1 / input.") \
  UNARY(sqrt, ToFloat, sqrt(x), g / (2 * out), "The square root.") \
  UNARY(rsqrt, ToFloat, 1 / sqrt(x), -0.5 * g * out * out * out, "1 / sqrt(input).") \
  UNARY(floor, Numeric, floor(x), 0, "Rounds down.") \
  UNARY(ceil, Numeric, ceil(x), 0, "Rounds up.") \
  UNARY(trunc, Numeric, trunc(x), 0, "Rounds towards zero.") \
  UNARY(exp, ToFloat, exp(x), g * out, "e to the power of input.") \
  UNARY(expm1, ToFloat, expm1(x), g * (out + 1), "exp(input) - 1, accurate near zero.") \
  UNARY(log, ToFloat, log(x), g / x, "The natural logarithm.") \
  UNARY(log1p, ToFloat, log1p(x), g / (1 + x), "log(1 + input), accurate near zero.") \
  UNARY(log2, ToFloat, log(x) / kLn2, g / (x * kLn2), "The logarithm to base 2.") \
  UNARY(sin, ToFloat, sin(x), g * cos(x), "The sine.") \
  UNARY(cos, ToFloat, cos(x), -g * sin(x), "The cosine.") \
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
  UNARY(isinf, Compare, isnan(x - x) && !isnan(x), none, "Whether input is infinite.") \
  UNARY(isfinite, Compare, !isnan(x - x), none, "Whether input is neither infinite nor NaN.") \
  UNARY(logical_not, Logical, x == 0, none, "Whether input is zero.") \
  BINARY(logical_and, other, Logical, x != 0 && y != 0, none, none, "Whether both are non-zero.") \
  BINARY(logical_or, other, Logical, x != 0 || y != 0, none, none, "Whether either is non-zero.") \
  BINARY(logical_xor, other, Logical, (x != 0) != (y != 0), none, none, "Whether exactly one is non-zero.") \
  UNARY(bitwise_not, Bitwise, x ^ all_bits, none, "Flips every bit; for bool, logical_not.") \
  BINARY(bitwise_and, other, Bitwise, x & y, none, none, "input & other.") \
  BINARY(bitwise_or, other, Bitwise, x | y, none, none, "input | other.") \
  BINARY(bitwise_xor, other, Bitwise, x ^ y, none, none, "input ^ other.")
// clang-format on
