#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "plait/serialize.h"

namespace plait::graph {

/// A graph's *terms* are its variables, and then one more for each formula. A formula's `x` and `y`
/// are earlier terms.
struct Formula {
  enum class Kind : uint8_t {
    /// a * x + b * y + c
    Sum,
    /// x * y
    Product,
    /// (x + c) / a, rounded down
    Quotient,
  };

  Kind kind = Kind::Sum;
  int64_t x = 0;
  int64_t y = 0;
  int64_t a = 0;
  int64_t b = 0;
  int64_t c = 0;

  /// Throws if it overflows, or names no term.
  int64_t value(std::span<const int64_t> terms) const;

  Checkpoint describe() const;
  static Formula restore(const Checkpoint& saved);
};

/// A real number: `factor` times each of some terms to its power.
struct Monomial {
  struct Power {
    int64_t term;
    double exponent;
  };

  double factor = 1;
  std::vector<Power> powers{};

  double value(std::span<const int64_t> terms) const;

  Checkpoint describe() const;
  static Monomial restore(const Checkpoint& saved);
};

/// Throws unless there is such a term.
int64_t term_at(std::span<const int64_t> terms, int64_t index);

}  // namespace plait::graph
