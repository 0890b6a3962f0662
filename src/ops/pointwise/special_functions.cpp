#include "plait/ops/special_functions.h"

#include <array>
#include <cmath>
#include <limits>
#include <numbers>

#include "core/op.h"
#include "ops/dtypes.h"
#include "ops/kernel_rule.h"
#include "ops/pointwise/pointwise.h"
#include "ops/pointwise/promotion.h"
#include "ops/pointwise/special_function.h"
#include "ops/transform_rules.h"
#include "plait/ops/creation.h"
#include "plait/ops/pointwise.h"
#include "plait/ops/reduction.h"

namespace plait {
namespace {

using Attributes = SpecialFunctionAttributes;
using enum SpecialFunction;

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr double kRootTwo = std::numbers::sqrt2;

/// `values / x` for a function that starts as x / 2. Near zero its series stands in, whose second
/// coefficient is `curvature`.
Tensor over_argument(const Tensor& values, const Tensor& x, double curvature) {
  const Tensor is_small = x.abs() < 1e-6;
  return where(is_small, 0.5 + curvature * x * x, values / where(is_small, 1, x));
}

Tensor gamma_density(const Tensor& a, const Tensor& x) {
  // The terms are far larger than their sum.
  const Tensor shape = a.to(DType::Float64);
  const Tensor point = x.to(DType::Float64);
  const Tensor base = where((shape == 1) & (point == 0), 1, point);
  return exp((shape - 1) * log(base) - point - lgamma(shape)).to(a.dtype());
}

class Special final : public StructuredOp<Special, Attributes> {
 public:
  using StructuredOp::StructuredOp;

  ResultSpecs infer(TensorSpan inputs) const override {
    return {ResultSpec::contiguous(inputs[0].shape(), inputs[0].dtype())};
  }

  Gradient gradient() const override {
    return attributes.function == Exponent ? Gradient::None : Gradient::Defined;
  }
  void save(SaveRequest& request) const override {
    request.save_input(0);
    if (attributes.is_binary()) request.save_input(1);
  }
  TensorList backward(const BackwardContext& context) const override {
    const Tensor x = context.input(0);
    const Tensor y = attributes.is_binary() ? context.input(1) : Tensor();
    TensorList gradients;
    for (size_t i = 0; i < (y.defined() ? 2 : 1); ++i) {
      gradients.push_back(context.needs(i) ? context.grad() * slope(i, x, y) : Tensor());
    }
    return gradients;
  }

  TensorList jvp(const Tangents& tangents) const override {
    if (attributes.function == Exponent) return {Tensor()};
    const Tensor& x = tangents.input(0);
    const Tensor y = attributes.is_binary() ? tangents.input(1) : Tensor();
    Tensor total;
    for (size_t i = 0; i < tangents.inputs().size(); ++i) {
      if (!tangents.of(i).defined()) continue;
      const Tensor term = tangents.of(i) * slope(i, x, y);
      total = total.defined() ? total + term : term;
    }
    return {total.to(x.dtype())};
  }
  TensorList vmap(const Batch& batch) const override { return batch.through(*this); }

 private:
  /// The derivative by an input. Half types would lose it in the differences.
  Tensor slope(size_t input, const Tensor& x, const Tensor& y) const {
    return y.defined() ? binary_slope(input, widened(x), widened(y)) : unary_slope(widened(x));
  }

  Tensor unary_slope(const Tensor& x) const {
    const auto of = [&](SpecialFunction function) { return special_function(function, x); };
    switch (attributes.function) {
      case AiryAi:
        return of(AiryAiSlope);
      case AiryAiSlope:
        return x * of(AiryAi);
      case BesselJ0:
        return -of(BesselJ1);
      case BesselJ1:
        return of(BesselJ0) - over_argument(of(BesselJ1), x, -1.0 / 16);
      case BesselY0:
        return -of(BesselY1);
      case BesselY1:
        return where(x == 0, kInfinity, of(BesselY0) - of(BesselY1) / x);
      case BesselI0:
        return of(BesselI1);
      case BesselI1:
        return of(BesselI0) - over_argument(of(BesselI1), x, 1.0 / 16);
      case BesselK0:
        return -of(BesselK1);
      case BesselK1:
        return -of(BesselK0) - of(BesselK1) / x;
      case Mantissa:
        return exp2(-of(Exponent));
      default:
        return scaled_slope(x.to(DType::Float64)).to(x.dtype());
    }
  }

  /// For a large x these are small differences of nearly equal terms, so x is float64.
  Tensor scaled_slope(const Tensor& x) const {
    const auto of = [&](SpecialFunction function) { return special_function(function, x); };
    const Tensor value = of(attributes.function);
    switch (attributes.function) {
      case ScaledI0:
        return of(ScaledI1) - sign(x) * value;
      case ScaledI1:
        return of(ScaledI0) - sign(x) * value - where(x == 0, 0.5, value / where(x == 0, 1, x));
      case ScaledK0:
        return value - of(ScaledK1);
      case ScaledK1:
        return value - of(ScaledK0) - value / x;
      default:
        return where(x > 1e4, -value / x.clamp_min(1), 2 * (x * value - std::numbers::inv_sqrtpi));
    }
  }

  Tensor binary_slope(size_t input, const Tensor& x, const Tensor& y) const {
    switch (attributes.function) {
      case LowerGamma:
      case UpperGamma: {
        const Tensor density = gamma_density(x, y) * (attributes.function == LowerGamma ? 1 : -1);
        if (input == 1) return density;
        return where(y == 0, 0, -density * special_function(GammaQuantileSlope, x, y));
      }
      case GammaQuantileSlope:
        PLAIT_CHECK_AS(NotImplementedError, input == 1,
                       "gamma samples and igamma have only one derivative by their shape, but a "
                       "second was asked for");
        // From differentiating density * slope = -dP/da by the quantile.
        return digamma(x) - log(y) - special_function(GammaQuantileSlope, x, y) * ((x - 1) / y - 1);
      case Zeta:
        PLAIT_CHECK_AS(NotImplementedError, input == 1,
                       "zeta: only `other` has a derivative, but that of `input` was asked for");
        return -x * special_function(Zeta, x + 1, y);
      case NextAfter:
        return full_like(x, input == 0 ? 1 : 0);
      default:
        if (input == 1) return zeros_like(y);
        PLAIT_CHECK_AS(NotImplementedError, attributes.derivative < Attributes::kMostDerivatives,
                       "orthogonal polynomials have {} derivatives, but more were asked for",
                       Attributes::kMostDerivatives);
        return apply_one(Special({attributes.function, attributes.derivative + 1}), {x, y});
    }
  }
};

const KernelRule kRule(+[](const Attributes& special, const Operands& given) {
  given.expect(special.function <= Legendre, "a known function");
  given.expect(
      special.derivative >= 0 &&
          special.derivative <= (special.is_polynomial() ? Attributes::kMostDerivatives : 0),
      "a derivative that the function has");
  given.expect(given.inputs().size() == (special.is_binary() ? 2 : 1),
               "an input for each argument");
  const Tensor& first = given.floats(0);
  if (special.is_binary()) given.shaped(1, first.shape(), first.dtype());
  return Special(special);
});

Tensor to_floating(std::string_view op, const Tensor& input) {
  const DType dtype = resolve_types(op, Rule::ToFloat, std::array<Operand, 1>{input}).result;
  check_floating(op, dtype);
  return input.to(dtype);
}

Tensor unary(std::string_view op, SpecialFunction function, const Tensor& input) {
  return special_function(function, to_floating(op, input));
}

/// Promotes and broadcasts the operands as a pointwise op does.
std::pair<Tensor, Tensor> matched(std::string_view op, const Operand& a, const Operand& b) {
  PLAIT_CHECK_AS(TypeError, a.is_tensor() || b.is_tensor(),
                 "{}: expected at least one tensor, but got two numbers", op);
  const DType dtype = resolve_types(op, Rule::ToFloat, std::array{a, b}).result;
  check_floating(op, dtype);
  const auto tensor_of = [&](const Operand& own, const Operand& other) {
    if (!own.is_tensor())
      return full({}, own.scalar().as<double>(), {dtype, other.tensor().device()});
    const Tensor values = own.tensor().to(dtype);
    const bool follows = other.is_tensor() && values.dim() == 0 && values.device() == Device();
    return follows ? values.to(other.tensor().device()) : values;
  };
  const Tensor x = tensor_of(a, b);
  const Tensor y = tensor_of(b, a);
  const Dims shape = broadcast_shapes(op, x.shape(), y.shape());
  return {x.expand(shape), y.expand(shape)};
}

Tensor binary(std::string_view op, SpecialFunction function, const Operand& a, const Operand& b) {
  const auto [x, y] = matched(op, a, b);
  return special_function(function, x, y);
}

Tensor shifted(std::string_view op, SpecialFunction family, const Operand& a, const Operand& b) {
  const auto [x, n] = matched(op, a, b);
  return special_function(family, 2 * widened(x) - 1, widened(n)).to(x.dtype());
}

}  // namespace

Tensor special_function(SpecialFunction function, const Tensor& x, const Tensor& y) {
  const Special op({function});
  return y.defined() ? apply_one(op, {x, y}) : apply_one(op, {x});
}

Tensor airy_ai(const Tensor& input) { return unary("airy_ai", AiryAi, input); }
Tensor bessel_j0(const Tensor& input) { return unary("bessel_j0", BesselJ0, input); }
Tensor bessel_j1(const Tensor& input) { return unary("bessel_j1", BesselJ1, input); }
Tensor bessel_y0(const Tensor& input) { return unary("bessel_y0", BesselY0, input); }
Tensor bessel_y1(const Tensor& input) { return unary("bessel_y1", BesselY1, input); }
Tensor i0(const Tensor& input) { return unary("i0", BesselI0, input); }
Tensor i1(const Tensor& input) { return unary("i1", BesselI1, input); }
Tensor i0e(const Tensor& input) { return unary("i0e", ScaledI0, input); }
Tensor i1e(const Tensor& input) { return unary("i1e", ScaledI1, input); }
Tensor modified_bessel_k0(const Tensor& input) {
  return unary("modified_bessel_k0", BesselK0, input);
}
Tensor modified_bessel_k1(const Tensor& input) {
  return unary("modified_bessel_k1", BesselK1, input);
}
Tensor scaled_modified_bessel_k0(const Tensor& input) {
  return unary("scaled_modified_bessel_k0", ScaledK0, input);
}
Tensor scaled_modified_bessel_k1(const Tensor& input) {
  return unary("scaled_modified_bessel_k1", ScaledK1, input);
}
Tensor erfcx(const Tensor& input) { return unary("erfcx", Erfcx, input); }

Tensor spherical_bessel_j0(const Tensor& input) {
  static const Pointwise function("spherical_bessel_j0", Rule::ToFloat, 1, [](const Variables& v) {
    const Expr& x = v.in[0];
    const Expr is_small = abs(x) < 0.05;
    const Expr safe = where(is_small, 1, x);
    const Expr series = x * (-1.0 / 3 + x * x * (1.0 / 30 - x * x / 840));
    return Formula{where(x == 0, 1, where(abs(x) == kInfinity, 0, sin(x) / x)),
                   {v.g * where(is_small, series, (cos(safe) - sin(safe) / safe) / safe)}};
  });
  return function({input});
}

Tensor log_ndtr(const Tensor& input) {
  const Tensor given = to_floating("log_ndtr", input);
  const Tensor x = widened(given) / kRootTwo;
  // Each side sees only its own arguments, so that the other's gradient stays finite.
  const Tensor is_left = x < -1;
  const Tensor left = where(is_left, x, -1);
  const Tensor right = where(is_left, 0, x);
  return where(is_left, log(erfcx(-left) / 2) - left * left, log1p(erfc(right) / -2))
      .to(given.dtype());
}

Tensor igamma(const Operand& input, const Operand& other) {
  return binary("igamma", LowerGamma, input, other);
}

Tensor igammac(const Operand& input, const Operand& other) {
  return binary("igammac", UpperGamma, input, other);
}

Tensor mvlgamma(const Tensor& input, int64_t p) {
  PLAIT_CHECK(p >= 1, "mvlgamma: expected a p of at least 1, but got {}", p);
  const Tensor given = to_floating("mvlgamma", input);
  const Tensor x = widened(given);
  const auto size = static_cast<double>(p);
  const Tensor terms = lgamma(x.unsqueeze(-1) - arange(p, x.options()) / 2);
  return (sum(terms, -1) + size * (size - 1) / 4 * std::log(std::numbers::pi)).to(given.dtype());
}

Tensor zeta(const Operand& input, const Operand& other) {
  return binary("zeta", Zeta, input, other);
}

Tensor nextafter(const Tensor& input, const Tensor& other) {
  check_floating("nextafter", result_type(input, other));
  return binary("nextafter", NextAfter, input, other);
}

std::pair<Tensor, Tensor> frexp(const Tensor& input) {
  check_floating("frexp", input.dtype());
  return {special_function(Mantissa, input), special_function(Exponent, input).to(DType::Int32)};
}

Tensor chebyshev_polynomial_t(const Operand& input, const Operand& n) {
  return binary("chebyshev_polynomial_t", ChebyshevT, input, n);
}
Tensor chebyshev_polynomial_u(const Operand& input, const Operand& n) {
  return binary("chebyshev_polynomial_u", ChebyshevU, input, n);
}
Tensor chebyshev_polynomial_v(const Operand& input, const Operand& n) {
  return binary("chebyshev_polynomial_v", ChebyshevV, input, n);
}
Tensor chebyshev_polynomial_w(const Operand& input, const Operand& n) {
  return binary("chebyshev_polynomial_w", ChebyshevW, input, n);
}
Tensor shifted_chebyshev_polynomial_t(const Operand& input, const Operand& n) {
  return shifted("shifted_chebyshev_polynomial_t", ChebyshevT, input, n);
}
Tensor shifted_chebyshev_polynomial_u(const Operand& input, const Operand& n) {
  return shifted("shifted_chebyshev_polynomial_u", ChebyshevU, input, n);
}
Tensor shifted_chebyshev_polynomial_v(const Operand& input, const Operand& n) {
  return shifted("shifted_chebyshev_polynomial_v", ChebyshevV, input, n);
}
Tensor shifted_chebyshev_polynomial_w(const Operand& input, const Operand& n) {
  return shifted("shifted_chebyshev_polynomial_w", ChebyshevW, input, n);
}
Tensor hermite_polynomial_h(const Operand& input, const Operand& n) {
  return binary("hermite_polynomial_h", HermiteH, input, n);
}
Tensor hermite_polynomial_he(const Operand& input, const Operand& n) {
  return binary("hermite_polynomial_he", HermiteHe, input, n);
}
Tensor laguerre_polynomial_l(const Operand& input, const Operand& n) {
  return binary("laguerre_polynomial_l", Laguerre, input, n);
}
Tensor legendre_polynomial_p(const Operand& input, const Operand& n) {
  return binary("legendre_polynomial_p", Legendre, input, n);
}

}  // namespace plait
