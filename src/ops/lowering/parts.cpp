#include "ops/lowering/parts.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <vector>

#include "core/check.h"
#include "ops/pointwise/row_formulas.h"

namespace plait {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

Parts choose(const Expr& condition, const Parts& a, const Parts& b) {
  const Expr real = where(condition, a.re, b.re);
  return a.im || b.im ? Parts(real, where(condition, a.imag(), b.imag())) : Parts(real);
}

/// length * sin(angle), which stays zero on the real axis where the length is infinite.
Expr height(const Expr& length, const Expr& angle) {
  return where(angle == 0, angle, length * sin(angle));
}

Parts exp(const Parts& a) {
  const Expr length = exp(a.re);
  return a.im ? Parts(length * cos(*a.im), height(length, *a.im)) : Parts(length);
}

Parts expm1(const Parts& a) {
  const Expr half_chord = sin(a.imag() * 0.5);
  return Parts(expm1(a.re) * cos(a.imag()) - 2 * half_chord * half_chord,
               height(exp(a.re), a.imag()));
}

Parts log(const Parts& a) {
  // Near the unit circle, rounding the length would cost the logarithm most of its digits.
  const Expr longer = max(abs(a.re), abs(a.imag()));
  const Expr shorter = min(abs(a.re), abs(a.imag()));
  const Expr excess = (longer - 1) * (longer + 1) + shorter * shorter;
  return Parts(where(abs(excess) < 0.5, 0.5 * log1p(excess), log(abs(a))), atan2(a.imag(), a.re));
}

/// By squaring, which is exact for small whole numbers, unlike the way through the logarithm.
Parts whole_power(const Parts& base, int exponent) {
  if (exponent < 0) return Parts(1) / whole_power(base, -exponent);
  if (exponent <= 1) return exponent == 0 ? Parts(1) : base;
  const Parts root = whole_power(base, exponent / 2);
  return exponent % 2 == 0 ? root * root : root * root * base;
}

Parts pow(const Parts& base, const Parts& exponent) {
  if (const std::optional<double> known = exponent.re.constant(); known && !exponent.im) {
    if (*known == std::trunc(*known)) return whole_power(base, static_cast<int>(*known));
    if (std::abs(*known) == 0.5) return *known > 0 ? sqrt(base) : Parts(1) / sqrt(base);
  }
  return choose(!is_nonzero(exponent), Parts(1),
                choose(!is_nonzero(base) && exponent.re > 0, Parts(0), exp(exponent * log(base))));
}

Expr differ(const Parts& a, const Parts& b) {
  return a.im || b.im ? a.re != b.re || a.imag() != b.imag() : a.re != b.re;
}

}  // namespace

Parts operator-(const Parts& a) { return a.im ? Parts(-a.re, -*a.im) : Parts(-a.re); }

Parts operator+(const Parts& a, const Parts& b) {
  return Parts(a.re + b.re, a.im && b.im ? *a.im + *b.im : a.im ? a.im : b.im);
}

Parts operator-(const Parts& a, const Parts& b) {
  // The exponents of derivatives stay known.
  const bool is_known = a.re.constant() && b.re.constant();
  const Expr real = is_known ? Expr(*a.re.constant() - *b.re.constant()) : a.re - b.re;
  return b.im ? Parts(real, a.imag() - *b.im) : Parts(real, a.im);
}

Parts operator*(const Parts& a, const Parts& b) {
  if (a.im && b.im) return Parts(a.re * b.re - *a.im * *b.im, a.re * *b.im + *a.im * b.re);
  if (a.im) return Parts(a.re * b.re, *a.im * b.re);
  return b.im ? Parts(a.re * b.re, a.re * *b.im) : Parts(a.re * b.re);
}

/// Smith's method, which squares nothing, and so overflows only where the result does.
Parts operator/(const Parts& a, const Parts& b) {
  if (!b.im) return a.im ? Parts(a.re / b.re, *a.im / b.re) : Parts(a.re / b.re);
  const Expr is_wide = abs(b.re) >= abs(*b.im);
  const Expr longer = where(is_wide, b.re, *b.im);
  const Expr shorter = where(is_wide, *b.im, b.re);
  const Expr ratio = where(shorter == 0, 0, shorter / longer);
  const Expr scale = longer + shorter * ratio;
  const Expr first = where(is_wide, a.re, a.imag());
  const Expr second = where(is_wide, a.imag(), a.re);
  const Expr turned = first * ratio;
  return Parts((first + second * ratio) / scale,
               where(is_wide, second - turned, turned - second) / scale);
}

Parts conj(const Parts& a) { return a.im ? Parts(a.re, -*a.im) : a; }

Expr abs(const Parts& a) { return a.im ? hypotenuse(a.re, *a.im) : abs(a.re); }

Expr is_nonzero(const Parts& a) { return differ(a, Parts(0)); }

Parts sqrt(const Parts& a) {
  const Expr rise = abs(a.imag());
  const Expr is_infinite = rise == kInfinity;
  const Expr longer = where(is_infinite, rise, sqrt(0.5 * abs(a.re) + 0.5 * abs(a)));
  const Expr shorter = where(rise == 0 || is_infinite, rise, rise / (2 * longer));
  const Expr is_left = a.re < 0;
  return Parts(where(is_left, shorter, longer),
               copysign(where(is_left, longer, shorter), a.imag()));
}

Parts log1p(const Parts& a) {
  const Expr& x = a.re;
  const Expr y = a.imag();
  const Expr is_small = abs(x) < 0.5 && abs(y) < 0.5;
  return Parts(where(is_small, 0.5 * log1p(x * (2 + x) + y * y), log(hypotenuse(1 + x, y))),
               atan2(y, 1 + x));
}

Parts sin(const Parts& a) {
  return Parts(height(cosh(a.imag()), a.re), cos(a.re) * sinh(a.imag()));
}

Parts cos(const Parts& a) {
  return Parts(cos(a.re) * cosh(a.imag()), -(sin(a.re) * sinh(a.imag())));
}

/// sinh(a) / cosh(a), with both divided by what would overflow.
Parts tanh(const Parts& a) {
  const Expr slope = tanh(a.re);
  const Expr damping = 1 / cosh(a.re);
  const Expr cosine = cos(a.imag()) * damping;
  const Expr scale = slope * slope + cosine * cosine;
  return Parts(slope / scale, sin(a.imag()) * damping * cosine / scale);
}

Parts complex_instruction(Opcode opcode, std::span<const Parts> arguments) {
  const Parts& a = arguments[0];
  const Parts& b = arguments[1 % arguments.size()];
  switch (opcode) {
    case Opcode::Neg:
      return -a;
    case Opcode::Add:
      return a + b;
    case Opcode::Sub:
      return a - b;
    case Opcode::Mul:
      return a * b;
    case Opcode::Div:
      return a / b;
    case Opcode::Fma:
      return a * b + arguments[2];
    case Opcode::Abs:
      return Parts(abs(a));
    case Opcode::Sqrt:
      return sqrt(a);
    case Opcode::Pow:
      return pow(a, b);
    case Opcode::Exp:
      return exp(a);
    case Opcode::Exp2:
      return exp(a * Parts(kLn2));
    case Opcode::Expm1:
      return expm1(a);
    case Opcode::Log:
      return log(a);
    case Opcode::Log1p:
      return log1p(a);
    case Opcode::Log2:
      return log(a) / Parts(kLn2);
    case Opcode::Log10:
      return log(a) / Parts(kLn10);
    case Opcode::Sin:
      return sin(a);
    case Opcode::Cos:
      return cos(a);
    case Opcode::Tanh:
      return tanh(a);
    case Opcode::Equal:
      return Parts(!differ(a, b));
    case Opcode::NotEqual:
      return Parts(differ(a, b));
    case Opcode::Less:
      return Parts(a.re < b.re);
    case Opcode::LessEqual:
      return Parts(a.re <= b.re);
    case Opcode::Select:
      return choose(a.im ? is_nonzero(a) : a.re, b, arguments[2]);
    default:
      break;
  }
  std::vector<Expr> reals;
  for (const Parts& argument : arguments) {
    PLAIT_CHECK_AS(NotImplementedError, !argument.im, "{}: expected real numbers, but got complex",
                   to_string(opcode));
    reals.push_back(argument.re);
  }
  return Parts(Expr(opcode, reals));
}

}  // namespace plait
