// Which rows of the pointwise table take complex numbers, and how.

#include "ops/lowering/complex_forms.h"

#include <algorithm>
#include <array>
#include <utility>

#include "ops/pointwise/row_formulas.h"

namespace plait {

const ComplexForm kHolomorphic{};
const ComplexForm kAnyDType{.takes_float8 = true};

namespace {

using Operands = std::span<const Parts>;

Parts times_i(const Parts& a) { return Parts(-a.imag(), a.re); }
Parts over_i(const Parts& a) { return Parts(a.imag(), -a.re); }

/// 1 - a, with the sign of a zero turned too, as the branch cuts need.
Parts one_minus(const Parts& a) { return Parts(1 - a.re, -a.imag()); }

// The inverse sines and cosines follow Kahan, "Branch Cuts for Complex Elementary Functions".

Parts arcsine(const Parts& a) {
  const Parts below = sqrt(one_minus(a));
  const Parts above = sqrt(Parts(1) + a);
  return Parts(atan2(a.re, (below * above).re), asinh((conj(below) * above).imag()));
}

Parts arccosine(const Parts& a) {
  const Parts below = sqrt(one_minus(a));
  const Parts above = sqrt(Parts(1) + a);
  return Parts(2 * atan2(below.re, above.re), asinh((conj(above) * below).imag()));
}

Parts area_cosine(const Parts& a) {
  const Parts below = sqrt(a - Parts(1));
  const Parts above = sqrt(a + Parts(1));
  return Parts(asinh((conj(below) * above).re), 2 * atan2(below.imag(), above.re));
}

Parts area_tangent(const Parts& a) { return (log1p(a) - log1p(-a)) * Parts(0.5); }

Expr plain_sinh(const Expr& x) { return 0.5 * (expm1(x) - expm1(-x)); }
Expr plain_cosh(const Expr& x) { return 0.5 * (exp(x) + exp(-x)); }

/// |x| is the real part of x times a constant of size 1, and that constant is |x| / x.
Formula size_formula(const Variables& v) {
  return {abs(v.in[0]), {where(v.in[0] == 0, 0, v.g * (v.out / v.in[0]))}};
}

Formula sinh_formula(const Variables& v) {
  return {plain_sinh(v.in[0]), {v.g * plain_cosh(v.in[0])}};
}

Formula cosh_formula(const Variables& v) {
  return {plain_cosh(v.in[0]), {v.g * plain_sinh(v.in[0])}};
}

Formula acosh_formula(const Variables& v) {
  const Expr root = sqrt(v.in[0] - 1) * sqrt(v.in[0] + 1);
  return {log(v.in[0] + root), {v.g / root}};
}

Formula logaddexp_formula(const Variables& v) {
  const Expr& x = v.in[0];
  const Expr& y = v.in[1];
  return {where(x < y, y, x) + log1p(exp(where(x < y, x - y, y - x))),
          {v.g * sigmoid(x - y), v.g * sigmoid(y - x)}};
}

// clang-format off
constexpr auto kHolomorphicRows = std::to_array<std::string_view>({
    "add", "sub", "mul", "true_divide", "pow", "lerp", "addcmul", "addcdiv", "neg", "square",
    "reciprocal", "sqrt", "rsqrt", "exp", "exp2", "expm1", "log", "log1p", "log2", "log10", "sin",
    "cos", "sinc", "tanh", "sigmoid", "logical_not", "logical_and", "logical_or", "logical_xor"});

constexpr auto kAnyDTypeRows = std::to_array<std::string_view>({"eq", "ne", "isnan", "isfinite"});

constexpr auto kOwnForms = std::to_array<std::pair<std::string_view, ComplexForm>>({
    {"abs", {.formula = size_formula, .gives_real = true}},
    {"tan", {[](Operands z) { return over_i(tanh(times_i(z[0]))); }}},
    {"sinh", {[](Operands z) { return over_i(sin(times_i(z[0]))); }, sinh_formula}},
    {"cosh", {[](Operands z) { return cos(times_i(z[0])); }, cosh_formula}},
    {"asin", {[](Operands z) { return arcsine(z[0]); }}},
    {"acos", {[](Operands z) { return arccosine(z[0]); }}},
    {"atan", {[](Operands z) { return over_i(area_tangent(times_i(z[0]))); }}},
    {"asinh", {[](Operands z) { return over_i(arcsine(times_i(z[0]))); }}},
    {"acosh", {[](Operands z) { return area_cosine(z[0]); }, acosh_formula}},
    {"atanh", {[](Operands z) { return area_tangent(z[0]); }}},
    {"logaddexp", {.formula = logaddexp_formula}},
    {"isinf", {.value = [](Operands z) { return Parts(isinf(z[0].re) || isinf(z[0].imag())); },
               .takes_float8 = true}}});
// clang-format on

}  // namespace

const ComplexForm* complex_form_of_row(std::string_view name) {
  for (const auto& [row, form] : kOwnForms) {
    if (row == name) return &form;
  }
  if (std::ranges::count(kAnyDTypeRows, name) > 0) return &kAnyDType;
  return std::ranges::count(kHolomorphicRows, name) > 0 ? &kHolomorphic : nullptr;
}

}  // namespace plait
