// Pointwise ops whose options choose between formulas, so that they do not fit one table row.

#include <cmath>
#include <limits>
#include <numbers>

#include "ops/creation/copy.h"
#include "ops/pointwise/formulas.h"
#include "ops/pointwise/pointwise.h"
#include "ops/pointwise/promotion.h"
#include "ops/results.h"
#include "ops/transform_rules.h"
#include "plait/ops/complex.h"
#include "plait/ops/pointwise.h"
#include "plait/ops/reduction.h"

namespace plait {
namespace {

const Pointwise& masked_fill_function(const Tensor& input, const Tensor& mask,
                                      const Operand& value) {
  static const Pointwise function(
      "masked_fill", Rule::First, 3,
      [](const Variables& v) {
        const Expr& mask = v.in[1];
        return Formula{where(mask, v.in[2], v.in[0]),
                       {where(mask, 0, v.g), std::nullopt, where(mask, v.g, 0)}};
      },
      kAnyDType);
  PLAIT_CHECK(mask.dtype() == DType::Bool, "masked_fill: expected a bool mask, but got {}",
              mask.dtype());
  check_fill_value("masked_fill", value, input.dtype());
  return function;
}

/// As a bool, 0.5 is true. The formula would compute in integers, and truncate it first.
Operand fill_value_for(const Tensor& input, const Operand& value) {
  return input.dtype() == DType::Bool && !value.is_tensor() ? value.scalar().as<bool>() : value;
}

Expr clamped(const Variables& v) { return min(max(v.in[0], v.in[1]), v.in[2]); }

Formula clamp_to_tensors(const Variables& v) {
  const Expr& x = v.in[0];
  const Expr& low = v.in[1];
  const Expr& high = v.in[2];
  const Expr half = v.g * 0.5;
  return {clamped(v),
          {where(x < low || x > high, 0, where((x == low) != (x == high), half, v.g)),
           where(x < low && low <= high, v.g, where(x == low && low < high, half, 0)),
           where(x > high || high < low, v.g, where(x == high && low < high, half, 0))}};
}

/// A bound that lies beyond all values of the result's dtype would wrap around in it.
void check_reachable(const Tensor& input, const std::optional<Operand>& min,
                     const std::optional<Operand>& max) {
  SmallVector<Operand, 3> operands = {input};
  if (min) operands.push_back(*min);
  if (max) operands.push_back(*max);
  const DType dtype = promote(operands);
  if (min && !min->is_tensor() && min->scalar().as<double>() > 0) {
    check_fits("clamp", min->scalar(), dtype);
  }
  if (max && !max->is_tensor() && max->scalar().as<double>() < 0) {
    PLAIT_CHECK(is_signed(dtype), "clamp: expected a `max` of at least 0 for {}, but got {}", dtype,
                max->scalar());
    check_fits("clamp", max->scalar(), dtype);
  }
}

double largest_finite(DType dtype) {
  if (dtype == DType::Float16) return 0x1.ffcp15;
  if (dtype == DType::BFloat16) return 0x1.fep127;
  return dtype == DType::Float32 ? std::numeric_limits<float>::max()
                                 : std::numeric_limits<double>::max();
}

Formula exact_gelu(const Variables& v) {
  const Expr& x = v.in[0];
  const Expr below = fma(erf(x * (1 / std::numbers::sqrt2)), 0.5, 0.5);
  const Expr density = exp(-0.5 * x * x) * (std::numbers::inv_sqrtpi / std::numbers::sqrt2);
  return {x * below, {v.g * fma(x, density, below)}};
}

/// (1 + tanh(u)) / 2 is sigmoid(2u), which costs less.
Formula tanh_gelu(const Variables& v) {
  constexpr double kLinear = 2 * std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
  constexpr double kCubic = kLinear * 0.044715;
  const Expr& x = v.in[0];
  const Expr gate = sigmoid(x * fma(x * x, kCubic, kLinear));
  const Expr slope = fma(x * x, 3 * kCubic, kLinear);
  return {x * gate, {v.g * gate * fma(x * slope, 1 - gate, 1)}};
}

}  // namespace

Tensor div(const Operand& input, const Operand& other, Rounding rounding) {
  static const Pointwise truncated("div", Rule::Numeric, 2, [](const Variables& v) {
    return Formula{trunc(v.in[0] / v.in[1]), {0, 0}};
  });
  if (rounding == Rounding::None) return true_divide(input, other);
  return rounding == Rounding::Floor ? floor_divide(input, other) : truncated({input, other});
}

const Tensor& div_(const Tensor& input, const Operand& other, Rounding rounding) {
  if (rounding == Rounding::None) return input.true_divide_(other);
  return assign_in_place("div_", input, div(input, other, rounding));
}

Tensor clamp(const Tensor& input, const std::optional<Operand>& min,
             const std::optional<Operand>& max) {
  // As in PyTorch, a value that meets a number gets no gradient, and shares it with a tensor.
  static const Pointwise above("clamp", Rule::Numeric, 2, [](const Variables& v) {
    return Formula{plait::max(v.in[0], v.in[1]), {where(v.in[0] > v.in[1], v.g, 0)}};
  });
  static const Pointwise below("clamp", Rule::Numeric, 2, [](const Variables& v) {
    return Formula{plait::min(v.in[0], v.in[1]), {where(v.in[0] < v.in[1], v.g, 0)}};
  });
  static const Pointwise between_numbers("clamp", Rule::Numeric, 3, [](const Variables& v) {
    return Formula{clamped(v), {where(v.in[0] > v.in[1] && v.in[0] < v.in[2], v.g, 0)}};
  });
  static const Pointwise between_tensors("clamp", Rule::Numeric, 3, clamp_to_tensors);

  PLAIT_CHECK(min || max, "clamp: expected at least one of `min` and `max`, but got neither");
  check_reachable(input, min, max);
  if (!max) return min->is_tensor() ? maximum(input, *min) : above({input, *min});
  if (!min) return max->is_tensor() ? minimum(input, *max) : below({input, *max});
  const bool has_tensor = min->is_tensor() || max->is_tensor();
  return (has_tensor ? between_tensors : between_numbers)({input, *min, *max});
}

const Tensor& clamp_(const Tensor& input, const std::optional<Operand>& min,
                     const std::optional<Operand>& max) {
  const auto wants_gradient = [](const std::optional<Operand>& bound) {
    return bound && bound->is_tensor() && may_be_differentiated(bound->tensor());
  };
  // The gradient reads the input, so a call that records one keeps the old values.
  const bool records = may_be_differentiated(input) || wants_gradient(min) || wants_gradient(max);
  return assign_in_place("clamp_", input, clamp(records ? input.clone() : input, min, max));
}

Tensor clamp_min(const Tensor& input, const Operand& min) { return clamp(input, min); }
Tensor clamp_max(const Tensor& input, const Operand& max) {
  return clamp(input, std::nullopt, max);
}
Tensor Tensor::clamp_min(const Operand& min) const { return plait::clamp_min(*this, min); }
Tensor Tensor::clamp_max(const Operand& max) const { return plait::clamp_max(*this, max); }
const Tensor& Tensor::clamp_min_(const Operand& min) const { return plait::clamp_(*this, min); }
const Tensor& Tensor::clamp_max_(const Operand& max) const {
  return plait::clamp_(*this, std::nullopt, max);
}

Tensor nan_to_num(const Tensor& input, std::optional<double> nan, std::optional<double> posinf,
                  std::optional<double> neginf) {
  static const Pointwise function("nan_to_num", Rule::First, 4, [](const Variables& v) {
    constexpr double kInfinity = std::numeric_limits<double>::infinity();
    const Expr& x = v.in[0];
    const Expr finite = abs(x) < kInfinity;
    return Formula{where(finite, x, where(x > 0, v.in[2], where(x < 0, v.in[3], v.in[1]))),
                   {where(finite, v.g, 0)}};
  });
  if (input.is_complex())
    return reshape_as_complex(nan_to_num(view_as_real(input), nan, posinf, neginf));
  if (!input.is_floating_point()) return input.clone();
  const double largest = largest_finite(input.dtype());
  return function({input, nan.value_or(0), posinf.value_or(largest), neginf.value_or(-largest)});
}

Tensor float_power(const Operand& input, const Operand& exponent) {
  PLAIT_CHECK_AS(TypeError, input.is_tensor() || exponent.is_tensor(),
                 "float_power: expected at least one tensor, but got two numbers");
  const auto widest = [](const Tensor& x) {
    return x.to(x.is_complex() ? DType::Complex128 : DType::Float64);
  };
  if (!input.is_tensor()) return pow(input, widest(exponent.tensor()));
  const Tensor base = widest(input.tensor());
  return exponent.is_tensor() ? pow(base, widest(exponent.tensor())) : pow(base, exponent);
}

Tensor rsub(const Tensor& input, const Operand& other, Scalar alpha) {
  return sub(other, input, alpha);
}

Tensor positive(const Tensor& input) {
  PLAIT_CHECK_AS(NotImplementedError, input.dtype() != DType::Bool,
                 "positive: expected a numeric dtype, but got bool");
  return input;
}

Tensor round(const Tensor& input, int64_t decimals) {
  static const Pointwise whole("round", Rule::Numeric, 1, [](const Variables& v) {
    return Formula{round(v.in[0]), {0}};
  });
  // One of the two factors is 1. Neither is a fraction, which could not be represented exactly.
  static const Pointwise scaled("round", Rule::First, 3, [](const Variables& v) {
    return Formula{round(v.in[0] * v.in[1] / v.in[2]) / v.in[1] * v.in[2], {0}};
  });
  if (decimals == 0) return whole({input});
  PLAIT_CHECK_AS(NotImplementedError, input.is_floating_point(),
                 "round: expected a floating-point dtype with `decimals`, but got {}",
                 input.dtype());
  const double scale = std::pow(10.0, std::abs(static_cast<double>(decimals)));
  return scaled({input, decimals > 0 ? scale : 1.0, decimals > 0 ? 1.0 : scale});
}

Tensor where(const Tensor& condition, const Operand& input, const Operand& other) {
  static const Pointwise function(
      "where", Rule::Choose, 3,
      [](const Variables& v) {
        const Expr& holds = v.in[0];
        return Formula{where(holds, v.in[1], v.in[2]),
                       {std::nullopt, where(holds, v.g, 0), where(holds, 0, v.g)}};
      },
      kAnyDType);
  for (const Operand& choice : {input, other}) {
    if (!choice.is_tensor()) check_fill_value("where", choice, result_type(input, other));
  }
  return function({condition, input, other});
}

Tensor masked_fill(const Tensor& input, const Tensor& mask, const Operand& value) {
  const Dims shape = broadcast_shapes("masked_fill", input.shape(), mask.shape());
  return masked_fill_function(input, mask, value)
      .with_result(ResultSpec::contiguous(shape, input.dtype(), Packing::LikeInputs),
                   {input, mask, fill_value_for(input, value)});
}

const Tensor& masked_fill_(const Tensor& input, const Tensor& mask, const Operand& value) {
  masked_fill_function(input, mask, value).in_place({input, mask, fill_value_for(input, value)});
  return input;
}

Tensor gelu(const Tensor& input, GeluApproximation approximate) {
  static const Pointwise exact("gelu", Rule::Floating, 1, exact_gelu);
  static const Pointwise by_tanh("gelu", Rule::Floating, 1, tanh_gelu);
  return (approximate == GeluApproximation::Tanh ? by_tanh : exact)({input});
}

Tensor isclose(const Tensor& input, const Tensor& other, double rtol, double atol, bool equal_nan) {
  static const Pointwise function(
      "isclose", Rule::First, 5,
      [](const Variables& v) {
        const Expr& x = v.in[0];
        const Expr& y = v.in[1];
        const Expr gap = abs(x - y);
        const Expr near = gap <= v.in[3] + v.in[2] * abs(y) && gap * 0 == 0;
        return Formula{x == y || near || (v.in[4] && isnan(x) && isnan(y))};
      },
      kHolomorphic);
  PLAIT_CHECK(input.dtype() == other.dtype(), "isclose: expected one dtype, but got {} and {}",
              input.dtype(), other.dtype());
  PLAIT_CHECK(rtol >= 0 && atol >= 0,
              "isclose: expected tolerances of at least 0, but got rtol {} and atol {}", rtol,
              atol);
  const Dims shape = broadcast_shapes("isclose", input.shape(), other.shape());
  return function.with_result(ResultSpec::contiguous(shape, DType::Bool, Packing::LikeInputs),
                              {is_differentiable(input.dtype()) ? input : input.to(DType::Float64),
                               other, rtol, atol, equal_nan});
}

bool allclose(const Tensor& input, const Tensor& other, double rtol, double atol, bool equal_nan) {
  return all(isclose(input, other, rtol, atol, equal_nan)).item<bool>();
}

bool equal(const Tensor& input, const Tensor& other) {
  return input.shape() == other.shape() && all(eq(input, other)).item<bool>();
}

}  // namespace plait
