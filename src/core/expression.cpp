#include "core/expression.h"

#include <initializer_list>
#include <unordered_map>
#include <vector>

namespace plait {

struct Expr::Term {
  Opcode opcode;
  std::vector<Expr> arguments;
  /// A constant's value or an input's number.
  double value;
};

namespace {

Expr term(Opcode opcode, std::initializer_list<Expr> arguments) { return {opcode, arguments}; }

bool is_one(const Expr& a) { return a.constant() == 1.0; }

/// The places of the terms that a Program has. Walking shared ones again takes exponential time.
using Emitted = std::unordered_map<const void*, int16_t>;

int16_t emit(const Expr& formula, Program& program, Emitted& emitted) {
  if (const auto found = emitted.find(formula.identity()); found != emitted.end())
    return found->second;
  Instruction step{formula.opcode(), {}, formula.constant().value_or(0)};
  step.arguments[0] = static_cast<int16_t>(formula.input_index().value_or(0));
  for (int i = 0; i < arity(step.opcode); ++i) {
    step.arguments[i] = emit(formula.argument(i), program, emitted);
  }
  return emitted[formula.identity()] = program.emit(step);
}

}  // namespace

Expr::Expr(double constant) : term_(std::make_shared<Term>(Term{Opcode::Constant, {}, constant})) {}

Expr::Expr(Opcode opcode, std::span<const Expr> arguments)
    : term_(std::make_shared<Term>(Term{opcode, {arguments.begin(), arguments.end()}, 0})) {}

Expr Expr::input(int index) {
  return Expr(std::make_shared<Term>(Term{Opcode::Input, {}, static_cast<double>(index)}));
}

Opcode Expr::opcode() const { return term_->opcode; }

Expr Expr::argument(int index) const { return term_->arguments[index]; }

std::optional<double> Expr::constant() const {
  return opcode() == Opcode::Constant ? std::optional(term_->value) : std::nullopt;
}

std::optional<int> Expr::input_index() const {
  return opcode() == Opcode::Input ? std::optional(static_cast<int>(term_->value)) : std::nullopt;
}

Program to_program(std::span<const Expr> outputs) {
  Program program;
  Emitted emitted;
  for (const Expr& output : outputs) program.outputs.push_back(emit(output, program, emitted));
  return program;
}

Expr substitute(const Expr& formula, std::span<const Expr> inputs) {
  if (const std::optional<int> index = formula.input_index()) return inputs[*index];
  if (formula.constant()) return formula;
  std::vector<Expr> arguments;
  arguments.reserve(arity(formula.opcode()));
  for (int i = 0; i < arity(formula.opcode()); ++i) {
    arguments.push_back(substitute(formula.argument(i), inputs));
  }
  return {formula.opcode(), arguments};
}

// Only rewrites that are exact for every value, NaN and signed zeros included.
Expr operator-(const Expr& a) { return term(Opcode::Neg, {a}); }
Expr operator+(const Expr& a, const Expr& b) { return term(Opcode::Add, {a, b}); }
Expr operator-(const Expr& a, const Expr& b) { return term(Opcode::Sub, {a, b}); }
Expr operator*(const Expr& a, const Expr& b) {
  if (is_one(a)) return b;
  return is_one(b) ? a : term(Opcode::Mul, {a, b});
}
Expr operator/(const Expr& a, const Expr& b) { return is_one(b) ? a : term(Opcode::Div, {a, b}); }
Expr operator<(const Expr& a, const Expr& b) { return term(Opcode::Less, {a, b}); }
Expr operator<=(const Expr& a, const Expr& b) { return term(Opcode::LessEqual, {a, b}); }
Expr operator>(const Expr& a, const Expr& b) { return b < a; }
Expr operator>=(const Expr& a, const Expr& b) { return b <= a; }
Expr operator==(const Expr& a, const Expr& b) { return term(Opcode::Equal, {a, b}); }
Expr operator!=(const Expr& a, const Expr& b) { return term(Opcode::NotEqual, {a, b}); }
Expr operator&(const Expr& a, const Expr& b) { return term(Opcode::And, {a, b}); }
Expr operator|(const Expr& a, const Expr& b) { return term(Opcode::Or, {a, b}); }
Expr operator^(const Expr& a, const Expr& b) { return term(Opcode::Xor, {a, b}); }
Expr operator<<(const Expr& a, const Expr& b) { return term(Opcode::ShiftLeft, {a, b}); }
Expr operator>>(const Expr& a, const Expr& b) { return term(Opcode::ShiftRight, {a, b}); }
Expr operator&&(const Expr& a, const Expr& b) { return a & b; }
Expr operator||(const Expr& a, const Expr& b) { return a | b; }
Expr operator!(const Expr& a) { return a == 0; }

Expr abs(const Expr& a) { return term(Opcode::Abs, {a}); }
Expr floor(const Expr& a) { return term(Opcode::Floor, {a}); }
Expr ceil(const Expr& a) { return term(Opcode::Ceil, {a}); }
Expr trunc(const Expr& a) { return term(Opcode::Trunc, {a}); }
Expr round(const Expr& a) { return term(Opcode::Round, {a}); }
Expr sqrt(const Expr& a) { return term(Opcode::Sqrt, {a}); }
Expr exp(const Expr& a) { return term(Opcode::Exp, {a}); }
Expr expm1(const Expr& a) { return term(Opcode::Expm1, {a}); }
Expr log(const Expr& a) { return term(Opcode::Log, {a}); }
Expr log1p(const Expr& a) { return term(Opcode::Log1p, {a}); }
Expr sin(const Expr& a) { return term(Opcode::Sin, {a}); }
Expr cos(const Expr& a) { return term(Opcode::Cos, {a}); }
Expr tanh(const Expr& a) { return term(Opcode::Tanh, {a}); }
Expr erf(const Expr& a) { return term(Opcode::Erf, {a}); }
Expr exp2(const Expr& a) { return term(Opcode::Exp2, {a}); }
Expr log2(const Expr& a) { return term(Opcode::Log2, {a}); }
Expr log10(const Expr& a) { return term(Opcode::Log10, {a}); }
Expr erfc(const Expr& a) { return term(Opcode::Erfc, {a}); }
Expr lgamma(const Expr& a) { return term(Opcode::Lgamma, {a}); }
Expr erfinv(const Expr& a, const Expr& complement) { return term(Opcode::Erfinv, {a, complement}); }
Expr polygamma(const Expr& order, const Expr& a) { return term(Opcode::Polygamma, {a, order}); }
Expr atan2(const Expr& a, const Expr& b) { return term(Opcode::Atan2, {a, b}); }
Expr copysign(const Expr& a, const Expr& b) { return term(Opcode::CopySign, {a, b}); }
Expr gcd(const Expr& a, const Expr& b) { return term(Opcode::Gcd, {a, b}); }
Expr fmod(const Expr& a, const Expr& b) { return term(Opcode::Fmod, {a, b}); }
Expr pow(const Expr& a, const Expr& b) { return term(Opcode::Pow, {a, b}); }
Expr min(const Expr& a, const Expr& b) { return term(Opcode::Min, {a, b}); }
Expr max(const Expr& a, const Expr& b) { return term(Opcode::Max, {a, b}); }
Expr fma(const Expr& a, const Expr& b, const Expr& c) {
  if (is_one(a)) return c + b;
  return is_one(b) ? c + a : term(Opcode::Fma, {a, b, c});
}
Expr where(const Expr& condition, const Expr& a, const Expr& b) {
  return term(Opcode::Select, {condition, a, b});
}

}  // namespace plait
