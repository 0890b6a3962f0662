#include "plait/ops/complex.h"

#include "ops/autocast.h"
#include "ops/lowering/complex_forms.h"
#include "ops/pointwise/row_formulas.h"
#include "plait/ops/creation.h"
#include "plait/ops/matmul.h"

// A formula has only real constants, so those that need i take it as their last operand.

namespace plait {
namespace {

using Operands = std::span<const Parts>;

constexpr ComplexForm kConjugate{.conjugates = true};
constexpr ComplexForm kCartesian{[](Operands x) { return Parts(x[0].re, x[1].re); }};
constexpr ComplexForm kPolar{
    [](Operands x) { return Parts(x[0].re * cos(x[1].re), x[0].re * sin(x[1].re)); }};
constexpr ComplexForm kAngle{.value = [](Operands z) { return Parts(atan2(z[0].imag(), z[0].re)); },
                             .gives_real = true};

void check_parts(std::string_view op, const Tensor& a, const Tensor& b) {
  PLAIT_CHECK(
      a.dtype() == b.dtype() && (a.dtype() == DType::Float32 || a.dtype() == DType::Float64),
      "{}: expected two float32 or two float64 tensors, but got {} and {}", op, a.dtype(),
      b.dtype());
}

}  // namespace

Tensor conj(const Tensor& input) {
  static const Pointwise function(
      "conj", Rule::First, 1,
      [](const Variables& v) {
        return Formula{v.in[0], {v.g}};
      },
      kConjugate);
  return input.is_complex() ? function({input}) : input;
}

Tensor conj_physical(const Tensor& input) { return conj(input); }

Tensor complex(const Tensor& real, const Tensor& imag) {
  static const Pointwise function(
      "complex", Rule::Promote, 3,
      [](const Variables& v) {
        return Formula{v.in[0] + v.in[2] * v.in[1], {v.g, v.g * v.in[2]}};
      },
      kCartesian);
  check_parts("complex", real, imag);
  return function({real, imag, Operand::complex(0, 1)});
}

Tensor polar_uncast(const Tensor& abs, const Tensor& angle) {
  static const Pointwise function(
      "polar", Rule::Promote, 3,
      [](const Variables& v) {
        const Expr direction = exp(v.in[2] * v.in[1]);
        return Formula{v.in[0] * direction, {v.g * direction, v.g * v.in[2] * v.out}};
      },
      kPolar);
  check_parts("polar", abs, angle);
  return function({abs, angle, Operand::complex(0, 1)});
}

Tensor angle(const Tensor& input) {
  static const Pointwise of_real("angle", Rule::ToFloat, 1, [](const Variables& v) {
    return Formula{where(isnan(v.in[0]), v.in[0], (v.in[0] < 0) * kPi), {0}};
  });
  // The real part of -i log(z).
  static const Pointwise of_complex(
      "angle", Rule::First, 2,
      [](const Variables& v) {
        return Formula{v.in[1] * log(v.in[0]), {where(v.in[0] == 0, 0, v.g * v.in[1] / v.in[0])}};
      },
      kAngle);
  return input.is_complex() ? of_complex({input, Operand::complex(0, -1)}) : of_real({input});
}

Tensor sgn(const Tensor& input) {
  static const Pointwise scaled(
      "sgn", Rule::First, 2,
      [](const Variables& v) {
        const Expr& size = v.in[1];
        const Expr direction = v.in[0] / size;
        return Formula{
            where(size == 0, 0, direction),
            {where(size == 0, 0, v.g / size), where(size == 0, 0, -v.g * direction / size)}};
      },
      kHolomorphic);
  if (!input.is_complex()) return sign(input);
  // The gradient reads a copy, so that `sgn_` may overwrite the input.
  const Tensor values = input.requires_grad() ? input.clone() : input;
  return scaled({values, abs(values)});
}

Tensor isreal(const Tensor& input) {
  return input.is_complex() ? imag(input) == 0 : ones_like(input, {.dtype = DType::Bool});
}

Tensor vdot(const Tensor& input, const Tensor& other) {
  PLAIT_CHECK(input.dim() == 1 && input.shape() == other.shape() && input.dtype() == other.dtype(),
              "vdot: expected two vectors of one size and dtype, but got {} {} and {} {}",
              input.dtype(), input.shape(), other.dtype(), other.shape());
  return dot(conj(input), other);
}

}  // namespace plait
