#include "plait/ops/activation.h"

#include <cmath>
#include <limits>

#include "ops/creation/copy.h"
#include "ops/pointwise/formulas.h"
#include "ops/pointwise/pointwise.h"
#include "plait/ops/creation.h"
#include "plait/ops/pointwise.h"
#include "plait/ops/random.h"
#include "plait/ops/softmax.h"

namespace plait {
namespace {

/// A pointwise function whose further operands are settings, which leave the dtype alone.
class Activation {
 public:
  enum class Takes : uint8_t { Floats, Numbers };

  Activation(const char* name, int operands, Formula (*definition)(const Variables&),
             Takes takes = Takes::Floats)
      : function_(name, Rule::First, operands, definition), takes_(takes) {}

  Tensor operator()(std::initializer_list<Operand> operands) const {
    check(operands.begin()->tensor().dtype());
    return function_(operands);
  }

  template <typename... Settings>
  const Tensor& in_place(const Tensor& input, const Settings&... settings) const {
    check(input.dtype());
    function_.in_place({input, settings...});
    return input;
  }

 private:
  void check(DType dtype) const {
    const bool floats = takes_ == Takes::Floats;
    PLAIT_CHECK_AS(NotImplementedError, floats ? is_floating_point(dtype) : dtype != DType::Bool,
                   "{}: expected a {} dtype, but got {}", function_.name(),
                   floats ? "floating-point" : "numeric", dtype);
  }

  Pointwise function_;
  Takes takes_;
};

Formula hardtanh_formula(const Variables& v) {
  const Expr& x = v.in[0];
  return {min(max(x, v.in[1]), v.in[2]), {where(x > v.in[1] && x < v.in[2], v.g, 0)}};
}

/// The gradient reads the result, so the in-place form need not keep the input.
Formula relu6_formula(const Variables& v) {
  return {min(max(v.in[0], 0), 6), {where(v.out > 0 && v.out < 6, v.g, 0)}};
}

Formula threshold_formula(const Variables& v) {
  const Expr low = v.in[0] <= v.in[1];
  return {where(low, v.in[2], v.in[0]), {where(low, 0, v.g)}};
}

/// The settings scale the positive side, the negative side and the exponent.
Formula exponential_unit(const Variables& v) {
  const Expr& x = v.in[0];
  const Expr exponent = min(x, 0) * v.in[3];
  return {where(x > 0, x * v.in[1], expm1(exponent) * v.in[2]),
          {v.g * where(x > 0, v.in[1], exp(exponent) * (v.in[2] * v.in[3]))}};
}

/// tanh(log1p(e)) is n / (n + 2) for n = e * (e + 2). It is 1 in every dtype from x = 20 on.
Formula mish_formula(const Variables& v) {
  const Expr& x = v.in[0];
  const Expr e = exp(min(x, 20));
  const Expr n = e * (e + 2);
  const Expr gate = n / (n + 2);
  const Expr slope = where(x > 20, 0, 4 * e / (n + 2) * (e + 1) / (n + 2));
  return {x * gate, {v.g * fma(x, slope, gate)}};
}

Expr ramp(const Expr& x) { return min(max(x + 3, 0), 6) * (1.0 / 6); }

Formula hardsigmoid_formula(const Variables& v) {
  return {ramp(v.in[0]), {where(abs(v.in[0]) < 3, v.g / 6, 0)}};
}

Formula hardswish_formula(const Variables& v) {
  const Expr& x = v.in[0];
  return {x * ramp(x), {where(x <= -3, 0, where(x >= 3, v.g, v.g * (x / 3 + 0.5)))}};
}

Formula softplus_formula(const Variables& v) {
  const Expr scaled = v.in[0] * v.in[1];
  const Expr linear = scaled > v.in[2];
  const Expr soft = max(scaled, 0) + log1p(exp(-abs(scaled)));
  return {where(linear, v.in[0], soft / v.in[1]), {where(linear, v.g, v.g * sigmoid(scaled))}};
}

Formula logsigmoid_formula(const Variables& v) {
  const Expr& x = v.in[0];
  return {min(x, 0) - log1p(exp(-abs(x))), {v.g / (1 + exp(x))}};
}

Formula hardshrink_formula(const Variables& v) {
  const Expr size = abs(v.in[0]);
  return {where(size <= v.in[1], 0, v.in[0]), {where(size > v.in[1], v.g, 0)}};
}

Formula softshrink_formula(const Variables& v) {
  const Expr& x = v.in[0];
  return {x - min(max(x, -v.in[1]), v.in[1]), {where(abs(x) > v.in[1], v.g, 0)}};
}

Formula sloped_formula(const Variables& v) {
  const Expr& x = v.in[0];
  return {where(x > 0, x, x * v.in[1]),
          {where(x > 0, v.g, v.g * v.in[1]), where(x > 0, 0, v.g * x)}};
}

Formula glu_formula(const Variables& v) {
  const Expr gate = sigmoid(v.in[1]);
  return {v.in[0] * gate, {v.g * gate, v.g * v.in[0] * gate * (1 - gate)}};
}

const Activation& hardtanh_function(Scalar min_val, Scalar max_val) {
  static const Activation function("hardtanh", 3, hardtanh_formula, Activation::Takes::Numbers);
  PLAIT_CHECK_AS(ValueError, !(min_val.as<double>() > max_val.as<double>()),
                 "hardtanh: expected min_val to be at most max_val, but got {} and {}", min_val,
                 max_val);
  return function;
}

/// A setting beyond an integer dtype's range would wrap around in the result.
void check_integer_settings(const char* op, const Tensor& input, Scalar first, Scalar second) {
  if (!is_integer(input.dtype())) return;
  check_fits(op, first, input.dtype());
  check_fits(op, second, input.dtype());
}

const Activation& celu_function(double alpha) {
  static const Activation function("celu", 4, exponential_unit);
  PLAIT_CHECK(alpha != 0, "celu: expected a non-zero alpha, but got 0");
  return function;
}

/// Defines `name##_function()`. Ops may run while other files' statics are still being made.
#define PLAIT_ACTIVATION(name, ...)                       \
  const Activation& name##_function() {                   \
    static const Activation function(#name, __VA_ARGS__); \
    return function;                                      \
  }
PLAIT_ACTIVATION(relu6, 1, relu6_formula, Activation::Takes::Numbers)
PLAIT_ACTIVATION(threshold, 3, threshold_formula, Activation::Takes::Numbers)
PLAIT_ACTIVATION(elu, 4, exponential_unit)
PLAIT_ACTIVATION(selu, 4, exponential_unit)
PLAIT_ACTIVATION(mish, 1, mish_formula)
PLAIT_ACTIVATION(hardsigmoid, 1, hardsigmoid_formula)
PLAIT_ACTIVATION(hardswish, 1, hardswish_formula)
PLAIT_ACTIVATION(rrelu, 2, sloped_formula)

constexpr double kSeluScale = 1.0507009873554805;
constexpr double kSeluFloor = kSeluScale * 1.6732632423543772;

Tensor random_slopes(const Tensor& input, double lower, double upper, bool training,
                     const Generator& generator) {
  PLAIT_CHECK(lower <= upper, "rrelu: expected lower to be at most upper, but got {} and {}", lower,
              upper);
  if (!training || !input.is_floating_point()) {
    return full({}, (lower + upper) / 2, {.dtype = DType::Float64});
  }
  return uniform_(empty(input.shape(), input.options()), lower, upper, generator);
}

}  // namespace

Tensor hardtanh(const Tensor& input, Scalar min_val, Scalar max_val) {
  check_integer_settings("hardtanh", input, min_val, max_val);
  return hardtanh_function(min_val, max_val)({input, min_val, max_val});
}

const Tensor& hardtanh_(const Tensor& input, Scalar min_val, Scalar max_val) {
  check_integer_settings("hardtanh", input, min_val, max_val);
  return hardtanh_function(min_val, max_val).in_place(input, min_val, max_val);
}

Tensor relu6(const Tensor& input) { return relu6_function()({input}); }
const Tensor& relu6_(const Tensor& input) { return relu6_function().in_place(input); }

Tensor threshold(const Tensor& input, Scalar limit, Scalar value) {
  check_integer_settings("threshold", input, limit, value);
  return threshold_function()({input, limit, value});
}

const Tensor& threshold_(const Tensor& input, Scalar limit, Scalar value) {
  check_integer_settings("threshold", input, limit, value);
  return threshold_function().in_place(input, limit, value);
}

Tensor elu(const Tensor& input, double alpha) { return elu_function()({input, 1, alpha, 1}); }

const Tensor& elu_(const Tensor& input, double alpha) {
  return elu_function().in_place(input, 1, alpha, 1);
}

Tensor celu(const Tensor& input, double alpha) {
  return celu_function(alpha)({input, 1, alpha, 1 / alpha});
}

const Tensor& celu_(const Tensor& input, double alpha) {
  return celu_function(alpha).in_place(input, 1, alpha, 1 / alpha);
}

Tensor selu(const Tensor& input) { return selu_function()({input, kSeluScale, kSeluFloor, 1}); }

const Tensor& selu_(const Tensor& input) {
  return selu_function().in_place(input, kSeluScale, kSeluFloor, 1);
}

Tensor mish(const Tensor& input) { return mish_function()({input}); }
const Tensor& mish_(const Tensor& input) { return mish_function().in_place(input); }

Tensor hardsigmoid(const Tensor& input) { return hardsigmoid_function()({input}); }
const Tensor& hardsigmoid_(const Tensor& input) { return hardsigmoid_function().in_place(input); }

Tensor hardswish(const Tensor& input) { return hardswish_function()({input}); }
const Tensor& hardswish_(const Tensor& input) { return hardswish_function().in_place(input); }

Tensor softplus_uncast(const Tensor& input, double beta, double threshold) {
  static const Activation function("softplus", 3, softplus_formula);
  return function({input, beta, threshold});
}

Tensor softsign(const Tensor& input) {
  static const Pointwise function("softsign", Rule::ToFloat, 1, [](const Variables& v) {
    const Expr divisor = 1 + abs(v.in[0]);
    return Formula{v.in[0] / divisor, {v.g / divisor / divisor}};
  });
  return function({input});
}

Tensor logsigmoid(const Tensor& input) {
  static const Activation function("logsigmoid", 1, logsigmoid_formula);
  return function({input});
}

Tensor hardshrink(const Tensor& input, double lambd) {
  static const Activation function("hardshrink", 2, hardshrink_formula);
  return function({input, lambd});
}

Tensor softshrink(const Tensor& input, double lambd) {
  static const Activation function("softshrink", 2, softshrink_formula);
  PLAIT_CHECK(lambd >= 0 && std::isfinite(lambd),
              "softshrink: expected a finite lambd of at least 0, but got {}", lambd);
  return function({input, lambd});
}

Tensor tanhshrink(const Tensor& input) {
  static const Pointwise function("tanhshrink", Rule::ToFloat, 1, [](const Variables& v) {
    const Expr bent = tanh(v.in[0]);
    return Formula{v.in[0] - bent, {v.g * bent * bent}};
  });
  return function({input});
}

Tensor prelu_uncast(const Tensor& input, const Tensor& weight) {
  static const Activation function("prelu", 2, sloped_formula);
  const int64_t channels = input.dim() > 1 ? input.size(1) : 1;
  PLAIT_CHECK(weight.dim() <= 1 && (weight.numel() == 1 || weight.numel() == channels),
              "prelu: expected one weight, or one for each of {} channels, but got shape {}",
              channels, weight.shape());
  PLAIT_CHECK(weight.dtype() == input.dtype(), "prelu: expected one dtype, but got {} and {}",
              input.dtype(), weight.dtype());
  Dims shape = Dims::filled(input.dim(), 1);
  if (input.dim() > 1) shape[1] = weight.numel();
  return function({input, weight.reshape(shape)});
}

Tensor rrelu(const Tensor& input, double lower, double upper, bool training,
             const Generator& generator) {
  return rrelu_function()({input, random_slopes(input, lower, upper, training, generator)});
}

const Tensor& rrelu_(const Tensor& input, double lower, double upper, bool training,
                     const Generator& generator) {
  return rrelu_function().in_place(input, random_slopes(input, lower, upper, training, generator));
}

Tensor glu(const Tensor& input, int64_t dim) {
  static const Activation function("glu", 2, glu_formula);
  PLAIT_CHECK(input.dim() > 0, "glu: expected at least 1 dimension, but got a 0-d tensor");
  const int64_t size = input.size(dim);
  PLAIT_CHECK(size % 2 == 0, "glu: expected an even size in dimension {}, but got {}", dim, size);
  return function({input.narrow(dim, 0, size / 2), input.narrow(dim, size / 2, size / 2)});
}

Tensor gumbel_softmax(const Tensor& logits, double tau, bool hard, int64_t dim,
                      const Generator& generator) {
  static const Activation perturbed("gumbel_softmax", 3, [](const Variables& v) {
    const Expr uniform = max(v.in[1], std::numeric_limits<float>::min());
    return Formula{(v.in[0] - log(-log(uniform))) / v.in[2], {v.g / v.in[2]}};
  });
  static const Pointwise one_hot("gumbel_softmax", Rule::First, 2, [](const Variables& v) {
    return Formula{v.in[1], {v.g}};
  });
  const TensorOptions wide{
      .dtype = logits.dtype() == DType::Float64 ? DType::Float64 : DType::Float32,
      .device = logits.device()};
  const Tensor uniform = uniform_(empty(logits.shape(), wide), 0, 1, generator);
  Tensor soft = softmax(perturbed({logits, uniform, tau}), dim);
  if (!hard || soft.dim() == 0 || soft.numel() == 0) return soft;
  Dims shape = Dims::filled(soft.dim(), 1);
  shape[dim < 0 ? dim + soft.dim() : dim] = soft.size(dim);
  const Tensor positions = arange(soft.size(dim), {.device = soft.device()}).view(shape);
  return one_hot({soft, eq(positions, soft.argmax(dim, true))});
}

}  // namespace plait
