#pragma once

#include <optional>
#include <span>
#include <utility>

#include "core/expression.h"

// Complex arithmetic as formulas over real numbers.

namespace plait {

/// A complex number. One that is known to be real has no second part, and so costs less.
struct Parts {
  explicit Parts(Expr real, std::optional<Expr> imag = std::nullopt)
      : re(std::move(real)), im(std::move(imag)) {}

  Expr imag() const { return im.value_or(0); }

  Expr re;
  std::optional<Expr> im;
};

Parts operator-(const Parts& a);
Parts operator+(const Parts& a, const Parts& b);
Parts operator-(const Parts& a, const Parts& b);
Parts operator*(const Parts& a, const Parts& b);
Parts operator/(const Parts& a, const Parts& b);

Parts conj(const Parts& a);
Expr abs(const Parts& a);
Expr is_nonzero(const Parts& a);

// Each gives the principal value, and the sign of a zero picks the side of a branch cut.
Parts sqrt(const Parts& a);
Parts log1p(const Parts& a);
Parts sin(const Parts& a);
Parts cos(const Parts& a);
Parts tanh(const Parts& a);

/// One instruction of a Program, on complex numbers. `<` and `<=` compare the real parts.
Parts complex_instruction(Opcode opcode, std::span<const Parts> arguments);

}  // namespace plait
