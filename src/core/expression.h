#pragma once

#include <memory>
#include <optional>
#include <span>
#include <utility>

#include "core/program.h"

namespace plait {

/// A scalar formula, written with ordinary operators and compiled to a Program.
class Expr {
 public:
  Expr(double constant);
  Expr(Opcode opcode, std::span<const Expr> arguments);
  static Expr input(int index);

  Opcode opcode() const;
  Expr argument(int index) const;
  /// The value, if this is a constant.
  std::optional<double> constant() const;
  /// The input's number, if this is an input.
  std::optional<int> input_index() const;
  /// The same for all copies of this formula, and for no other.
  const void* identity() const { return term_.get(); }

 private:
  struct Term;
  explicit Expr(std::shared_ptr<const Term> term) : term_(std::move(term)) {}

  std::shared_ptr<const Term> term_;
};

/// Equal parts are computed once, and inputs that no output depends on are not read.
Program to_program(std::span<const Expr> outputs);

/// `formula` with `inputs[i]` in place of input i.
Expr substitute(const Expr& formula, std::span<const Expr> inputs);

/// `gradient` times the derivative of `formula` by an input; nothing where that is always zero.
std::optional<Expr> differentiate(const Expr& formula, int input, const Expr& gradient);

Expr operator-(const Expr& a);
Expr operator+(const Expr& a, const Expr& b);
Expr operator-(const Expr& a, const Expr& b);
Expr operator*(const Expr& a, const Expr& b);
Expr operator/(const Expr& a, const Expr& b);
Expr operator<(const Expr& a, const Expr& b);
Expr operator<=(const Expr& a, const Expr& b);
Expr operator>(const Expr& a, const Expr& b);
Expr operator>=(const Expr& a, const Expr& b);
Expr operator==(const Expr& a, const Expr& b);
Expr operator!=(const Expr& a, const Expr& b);
Expr operator&(const Expr& a, const Expr& b);
Expr operator|(const Expr& a, const Expr& b);
Expr operator^(const Expr& a, const Expr& b);
Expr operator<<(const Expr& a, const Expr& b);
Expr operator>>(const Expr& a, const Expr& b);
// These three are for values that are 0 or 1.
Expr operator&&(const Expr& a, const Expr& b);
Expr operator||(const Expr& a, const Expr& b);
Expr operator!(const Expr& a);

Expr abs(const Expr& a);
Expr floor(const Expr& a);
Expr ceil(const Expr& a);
Expr trunc(const Expr& a);
Expr round(const Expr& a);
Expr sqrt(const Expr& a);
Expr exp(const Expr& a);
Expr expm1(const Expr& a);
Expr log(const Expr& a);
Expr log1p(const Expr& a);
Expr sin(const Expr& a);
Expr cos(const Expr& a);
Expr tanh(const Expr& a);
Expr erf(const Expr& a);
Expr exp2(const Expr& a);
Expr log2(const Expr& a);
Expr log10(const Expr& a);
Expr erfc(const Expr& a);
Expr lgamma(const Expr& a);
/// `complement` is 1 - |a|.
Expr erfinv(const Expr& a, const Expr& complement);
Expr polygamma(const Expr& order, const Expr& a);
Expr atan2(const Expr& a, const Expr& b);
Expr copysign(const Expr& a, const Expr& b);
Expr gcd(const Expr& a, const Expr& b);
Expr fmod(const Expr& a, const Expr& b);
Expr pow(const Expr& a, const Expr& b);
Expr min(const Expr& a, const Expr& b);
Expr max(const Expr& a, const Expr& b);
Expr fma(const Expr& a, const Expr& b, const Expr& c);
Expr where(const Expr& condition, const Expr& a, const Expr& b);

}  // namespace plait
