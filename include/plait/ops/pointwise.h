#pragma once

#include <optional>

#include "plait/schema.h"
#include "plait/tensor.h"

namespace plait {

// Each row of plait/pointwise_table.h, as `relu(x)` and `relu_out(out, x)`. Operands broadcast and
// promote as in PyTorch. An `out` of another shape is resized.
#define PLAIT_FUNCTIONS(name, ...) \
  Tensor name(__VA_ARGS__);        \
  const Tensor& name##_out(const Tensor& out, __VA_ARGS__);
#define PLAIT_UNARY(name, ...) PLAIT_FUNCTIONS(name, const Tensor& input)
#define PLAIT_UNARY_WITH(name, k, initial, ...) \
  PLAIT_FUNCTIONS(name, const Tensor& input, Scalar k = initial)
#define PLAIT_BINARY(name, y, ...) PLAIT_FUNCTIONS(name, const Operand& input, const Operand& y)
#define PLAIT_BINARY_WITH(name, y, k, initial, ...) \
  PLAIT_FUNCTIONS(name, const Operand& input, const Operand& y, Scalar k = initial)
#define PLAIT_TERNARY(name, y, z, ...) \
  PLAIT_FUNCTIONS(name, const Operand& input, const Operand& y, const Operand& z)
#define PLAIT_TERNARY_WITH(name, y, z, k, initial, ...)                           \
  PLAIT_FUNCTIONS(name, const Operand& input, const Operand& y, const Operand& z, \
                  Scalar k = initial)
PLAIT_POINTWISE_TABLE(PLAIT_UNARY, PLAIT_UNARY_WITH, PLAIT_BINARY, PLAIT_BINARY_WITH, PLAIT_TERNARY,
                      PLAIT_TERNARY_WITH)
#undef PLAIT_FUNCTIONS
#undef PLAIT_UNARY
#undef PLAIT_UNARY_WITH
#undef PLAIT_BINARY
#undef PLAIT_BINARY_WITH
#undef PLAIT_TERNARY
#undef PLAIT_TERNARY_WITH

enum class Rounding : uint8_t { None, Trunc, Floor };
PLAIT_CHOICES(Rounding, Error, Trunc = "trunc", Floor = "floor")

/// input / other, rounded as asked.
PLAIT_OP(function, method, in_place, out, alias(divide), "div(input, other, *, rounding_mode=None)")
Tensor div(const Operand& input, const Operand& other, Rounding rounding = Rounding::None);
const Tensor& div_(const Tensor& input, const Operand& other, Rounding rounding = Rounding::None);

/// Limits `input` to [min, max]. At least one bound is needed.
PLAIT_OP(function, method, in_place, in_place_function, out, alias(clip),
         "clamp(input, min=None, max=None)")
Tensor clamp(const Tensor& input, const std::optional<Operand>& min,
             const std::optional<Operand>& max = std::nullopt);
const Tensor& clamp_(const Tensor& input, const std::optional<Operand>& min,
                     const std::optional<Operand>& max = std::nullopt);

/// `input`, raised to at least `min`.
PLAIT_OP(function, method, in_place, in_place_function, out)
Tensor clamp_min(const Tensor& input, const Operand& min);
inline const Tensor& clamp_min_(const Tensor& input, const Operand& min) {
  return input.clamp_min_(min);
}

/// `input`, lowered to at most `max`.
PLAIT_OP(function, method, in_place, in_place_function, out)
Tensor clamp_max(const Tensor& input, const Operand& max);
inline const Tensor& clamp_max_(const Tensor& input, const Operand& max) {
  return input.clamp_max_(max);
}

/// Replaces NaN and the infinities; by default with 0 and the ends of the dtype's range.
PLAIT_OP(function, method, in_place, in_place_function, out)
Tensor nan_to_num(const Tensor& input, std::optional<double> nan = {},
                  std::optional<double> posinf = {}, std::optional<double> neginf = {});

/// `pow` in float64.
PLAIT_OP(function, method, in_place, exact_out)
Tensor float_power(const Operand& input, const Operand& exponent);

/// other - alpha * input.
PLAIT_OP(function)
Tensor rsub(const Tensor& input, const Operand& other, Scalar alpha = 1);

/// `input` itself, unless it is bool.
PLAIT_OP(function, method)
Tensor positive(const Tensor& input);

/// Rounds to `decimals` places, ties to even.
PLAIT_OP(function, out, "round(input, *, decimals=0)")
PLAIT_OP(method, in_place, in_place_function)
Tensor round(const Tensor& input, int64_t decimals = 0);

/// `input` where the bool tensor `condition` holds, and `other` elsewhere.
PLAIT_OP(function, method, out)
Tensor where(const Tensor& condition, const Operand& input, const Operand& other);

/// `value` where the bool tensor `mask` holds, and `input` elsewhere.
PLAIT_OP(function, method, in_place)
Tensor masked_fill(const Tensor& input, const Tensor& mask, const Operand& value);
const Tensor& masked_fill_(const Tensor& input, const Tensor& mask, const Operand& value);

enum class GeluApproximation : uint8_t { None, Tanh };
PLAIT_CHOICES(GeluApproximation, Error)

/// `input` times its standard normal probability, or an approximation of that by tanh.
PLAIT_OP(functional)
Tensor gelu(const Tensor& input, GeluApproximation approximate = GeluApproximation::None);

/// |input - other| <= atol + rtol * |other|, element by element.
PLAIT_OP(function, method)
Tensor isclose(const Tensor& input, const Tensor& other, double rtol = 1e-5, double atol = 1e-8,
               bool equal_nan = false);

/// Whether `isclose` holds everywhere.
PLAIT_OP(function, method)
bool allclose(const Tensor& input, const Tensor& other, double rtol = 1e-5, double atol = 1e-8,
              bool equal_nan = false);

/// Whether the shapes and all values are equal.
PLAIT_OP(function, method)
bool equal(const Tensor& input, const Tensor& other);

/// The dtype of an arithmetic op on these operands.
PLAIT_OP(function, "result_type(tensor, other)")
DType result_type(const Operand& a, const Operand& b);

#define PLAIT_OPERATOR(symbol, name)                                                     \
  inline Tensor operator symbol(const Tensor& a, const Tensor& b) { return name(a, b); } \
  inline Tensor operator symbol(const Tensor& a, Scalar b) { return name(a, b); }        \
  inline Tensor operator symbol(Scalar a, const Tensor& b) { return name(a, b); }
PLAIT_OPERATOR(+, add)
PLAIT_OPERATOR(-, sub)
PLAIT_OPERATOR(*, mul)
PLAIT_OPERATOR(/, true_divide)
PLAIT_OPERATOR(%, remainder)
PLAIT_OPERATOR(&, bitwise_and)
PLAIT_OPERATOR(|, bitwise_or)
PLAIT_OPERATOR(^, bitwise_xor)
PLAIT_OPERATOR(<, lt)
PLAIT_OPERATOR(<=, le)
PLAIT_OPERATOR(>, gt)
PLAIT_OPERATOR(>=, ge)
PLAIT_OPERATOR(==, eq)
PLAIT_OPERATOR(!=, ne)
#undef PLAIT_OPERATOR

inline Tensor operator-(const Tensor& a) { return neg(a); }
inline Tensor operator~(const Tensor& a) { return bitwise_not(a); }
inline const Tensor& operator+=(const Tensor& a, const Operand& b) { return a.add_(b); }
inline const Tensor& operator-=(const Tensor& a, const Operand& b) { return a.sub_(b); }
inline const Tensor& operator*=(const Tensor& a, const Operand& b) { return a.mul_(b); }
inline const Tensor& operator/=(const Tensor& a, const Operand& b) { return a.true_divide_(b); }

}  // namespace plait
