#include "graph/dynamic/formula.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <string_view>

#include "core/check.h"

namespace plait::graph {
namespace {

constexpr std::array<std::string_view, 3> kKinds = {"sum", "product", "quotient"};

int64_t narrowed(__int128_t value) {
  PLAIT_CHECK(value == static_cast<int64_t>(value), "graph: expected sizes that do not overflow");
  return static_cast<int64_t>(value);
}

}  // namespace

int64_t term_at(std::span<const int64_t> terms, int64_t index) {
  PLAIT_CHECK(index >= 0 && index < std::ssize(terms), "expected one of {} terms, but got {}",
              terms.size(), index);
  return terms[index];
}

int64_t Formula::value(std::span<const int64_t> terms) const {
  const __int128_t first = term_at(terms, x);
  const __int128_t second = term_at(terms, y);
  if (kind == Kind::Product) return narrowed(first * second);
  if (kind == Kind::Sum) return narrowed(a * first + narrowed(b * second) + c);
  PLAIT_CHECK(a > 0, "expected a positive divisor, but got {}", a);
  const __int128_t dividend = first + c;
  return narrowed(dividend / a - (dividend % a < 0 ? 1 : 0));
}

Checkpoint Formula::describe() const {
  return Checkpoint::List{std::string(kKinds[static_cast<size_t>(kind)]), x, y, a, b, c};
}

Formula Formula::restore(const Checkpoint& saved) {
  const Checkpoint::List& items = saved.items();
  PLAIT_CHECK(items.size() == 6, "expected 6 items for a formula, but got {}", items.size());
  const auto* kind = std::ranges::find(kKinds, items[0].as<std::string>());
  PLAIT_CHECK(kind != kKinds.end(), "expected a known kind of formula");
  const auto number = [&](size_t i) { return items[i].as<int64_t>(); };
  return {static_cast<Kind>(kind - kKinds.begin()),
          number(1),
          number(2),
          number(3),
          number(4),
          number(5)};
}

double Monomial::value(std::span<const int64_t> terms) const {
  double result = factor;
  for (const auto [term, exponent] : powers) {
    const double power = std::pow(static_cast<double>(term_at(terms, term)), std::abs(exponent));
    // A quotient then rounds as the program's own did.
    result = exponent < 0 ? result / power : result * power;
  }
  return result;
}

Checkpoint Monomial::describe() const {
  Checkpoint::List items{factor};
  for (const auto [term, exponent] : powers) items.insert(items.end(), {term, exponent});
  return items;
}

Monomial Monomial::restore(const Checkpoint& saved) {
  const Checkpoint::List& items = saved.items();
  PLAIT_CHECK(items.size() % 2 == 1, "expected a factor and pairs for a real number");
  Monomial result{items[0].as<double>()};
  for (size_t i = 1; i < items.size(); i += 2) {
    result.powers.push_back({items[i].as<int64_t>(), items[i + 1].as<double>()});
  }
  return result;
}

}  // namespace plait::graph
