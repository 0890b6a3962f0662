#include <numbers>

#include "core/expression.h"

namespace plait {
namespace {

/// `g` times the derivative of `f` by one of its arguments.
std::optional<Expr> chain_rule(const Expr& f, int argument, const Expr& g) {
  const Expr a = f.argument(0);
  const Expr b = arity(f.opcode()) > 1 ? f.argument(1) : a;
  const bool first = argument == 0;
  switch (f.opcode()) {
    case Opcode::Neg:
      return -g;
    case Opcode::Abs:
      return g * ((a > 0) - (a < 0));
    case Opcode::Sqrt:
      return g / (2 * f);
    case Opcode::Exp:
      return g * f;
    case Opcode::Expm1:
      return g * (f + 1);
    case Opcode::Log:
      return g / a;
    case Opcode::Log1p:
      return g / (1 + a);
    case Opcode::Sin:
      return g * cos(a);
    case Opcode::Cos:
      return -g * sin(a);
    case Opcode::Tanh:
      return g * (1 - f * f);
    case Opcode::Erf:
      return g * (2 * std::numbers::inv_sqrtpi) * exp(-a * a);
    case Opcode::Exp2:
      return g * f * std::numbers::ln2;
    case Opcode::Log2:
      return g / (a * std::numbers::ln2);
    case Opcode::Log10:
      return g / (a * std::numbers::ln10);
    case Opcode::Erfc:
      return g * (-2 * std::numbers::inv_sqrtpi) * exp(-a * a);
    case Opcode::Lgamma:
      return g * polygamma(0, a);
    case Opcode::Atan2:
      return g * (first ? b : -a) / (a * a + b * b);
    case Opcode::Erfinv:
      if (!first) return std::nullopt;
      return g * (0.5 / std::numbers::inv_sqrtpi) * exp(f * f);
    case Opcode::Polygamma:
      if (!first) return std::nullopt;
      return g * polygamma(b + 1, a);
    case Opcode::CopySign:
      if (!first) return std::nullopt;
      return g * ((a > 0) - (a < 0)) * copysign(1, b);
    case Opcode::Add:
      return g;
    case Opcode::Sub:
      return first ? g : -g;
    case Opcode::Mul:
      return g * (first ? b : a);
    case Opcode::Div:
      return first ? g / b : -g * f / b;
    case Opcode::Fmod:
      return first ? g : -g * trunc(a / b);
    case Opcode::Pow:
      return first ? where(b == 0, 0, g * b * pow(a, b - 1))
                   : where(a == 0 && b >= 0, 0, g * f * log(a));
    case Opcode::Min:
      return where(first ? a <= b : a > b, g, 0);
    case Opcode::Max:
      return where(first ? a >= b : a < b, g, 0);
    case Opcode::Fma:
      return argument == 2 ? g : g * (first ? b : a);
    case Opcode::Select:
      if (first) return std::nullopt;
      return argument == 1 ? where(a, g, 0) : where(a, 0, g);
    default:
      return std::nullopt;
  }
}

}  // namespace

std::optional<Expr> differentiate(const Expr& formula, int input, const Expr& gradient) {
  if (formula.input_index() == input) return gradient;
  std::optional<Expr> total;
  for (int i = 0; i < arity(formula.opcode()); ++i) {
    // A branch that is not taken may be infinite or NaN, so it is masked after, not before.
    const bool branch = formula.opcode() == Opcode::Select && i > 0;
    const std::optional<Expr> inner = branch ? gradient : chain_rule(formula, i, gradient);
    std::optional<Expr> part;
    if (inner) part = differentiate(formula.argument(i), input, *inner);
    if (part && branch) part = chain_rule(formula, i, *part);
    if (part) total = total ? *total + *part : *part;
  }
  return total;
}

}  // namespace plait
