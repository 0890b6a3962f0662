#include "graph/dynamic/solver.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace plait::graph {
namespace {

using Kind = Formula::Kind;
using Wide = __int128_t;

constexpr int64_t kMostDivisor = 1024;
/// For a size times a fraction, such as 3/4, rounded down. The denominator has to be a power of
/// two: programs multiply by 0.7, which is not quite 7/10.
constexpr int64_t kMostDenominator = 16;
/// Numbers stay below this, so that a difference of two does not overflow.
constexpr int64_t kEnd = int64_t{1} << 62;

/// Divided by their greatest common divisor, such that the first that is not 0 is positive.
Column in_lowest_terms(Column column) {
  int64_t divisor = 0;
  for (const int64_t value : column) divisor = std::gcd(divisor, value);
  if (divisor == 0) return column;
  if (*std::ranges::find_if(column, std::identity()) < 0) divisor = -divisor;
  for (int64_t& value : column) value /= divisor;
  return column;
}

Column differences(Column column) {
  const int64_t first = column[0];
  for (int64_t& value : column) value -= first;
  return column;
}

Column pattern_of(const Column& column) { return in_lowest_terms(differences(column)); }

bool is_moderate(Wide value) { return value > -kEnd && value < kEnd; }

/// The integers a and b for which target = a * x + b * y.
std::optional<std::pair<int64_t, int64_t>> combination(const Column& target, const Column& x,
                                                       const Column& y) {
  const size_t i = std::ranges::find_if(x, std::identity()) - x.begin();
  for (size_t j = 0; j < x.size(); ++j) {
    const Wide determinant = Wide{x[i]} * y[j] - Wide{x[j]} * y[i];
    if (determinant == 0) continue;
    const Wide a = (Wide{target[i]} * y[j] - Wide{target[j]} * y[i]) / determinant;
    const Wide b = (Wide{x[i]} * target[j] - Wide{x[j]} * target[i]) / determinant;
    if (!is_moderate(a) || !is_moderate(b)) return std::nullopt;
    for (size_t k = 0; k < x.size(); ++k) {
      if (a * x[k] + b * y[k] != target[k]) return std::nullopt;
    }
    return std::pair(static_cast<int64_t>(a), static_cast<int64_t>(b));
  }
  return std::nullopt;
}

}  // namespace

Solver::Solver(const std::vector<std::vector<int64_t>>& samples, const std::vector<Formula>& known)
    : terms_(samples.size()) {
  for (size_t variable = 0; variable < samples[0].size(); ++variable) {
    for (size_t i = 0; i < samples.size(); ++i) terms_[i].push_back(samples[i][variable]);
    learn();
  }
  for (const Formula& formula : known) {
    add(formula);
    learn();
  }
}

Column Solver::column_of(int64_t term) const {
  Column column;
  column.reserve(terms_.size());
  for (const std::vector<int64_t>& values : terms_) column.push_back(values[term]);
  return column;
}

int64_t Solver::add(const Formula& formula) {
  formulas_.push_back(formula);
  for (std::vector<int64_t>& values : terms_) values.push_back(formula.value(values));
  return std::ssize(terms_[0]) - 1;
}

void Solver::learn() {
  const int64_t term = std::ssize(terms_[0]) - 1;
  const Column column = column_of(term);
  by_values_.try_emplace(column, term);
  if (std::ranges::count(column, column[0]) == std::ssize(column)) return;
  by_pattern_.try_emplace(pattern_of(column), term);
  if (!factors_.try_emplace(in_lowest_terms(column), term).second) return;
  for (const auto& [values, other] : factors_) {
    Column product;
    for (const std::vector<int64_t>& row : terms_) {
      if (is_moderate(Wide{row[term]} * row[other])) product.push_back(row[term] * row[other]);
    }
    if (product.size() == column.size()) products_.try_emplace(pattern_of(product), other, term);
  }
}

int64_t Solver::scaled(int64_t term, const Column& column) {
  const Column own = column_of(term);
  if (own == column) return term;
  const size_t i = std::ranges::find_if(own, [&](int64_t x) { return x != own[0]; }) - own.begin();
  int64_t rise = column[i] - column[0];
  int64_t run = own[i] - own[0];
  const int64_t common = run < 0 ? -std::gcd(rise, run) : std::gcd(rise, run);
  rise /= common;
  run /= common;
  if (run > 1) term = add({Kind::Quotient, term, 0, run, 0, -(own[0] % run)});
  const int64_t rest = column[0] - rise * terms_[0][term];
  return rise == 1 && rest == 0 ? term : add({Kind::Sum, term, 0, rise, 0, rest});
}

std::optional<int64_t> Solver::term_for(const Column& column) {
  if (const auto known = by_values_.find(column); known != by_values_.end()) return known->second;
  if (!std::ranges::all_of(column, is_moderate)) return std::nullopt;
  const auto alike = by_pattern_.find(pattern_of(column));
  if (alike == by_pattern_.end()) return std::nullopt;
  const int64_t term = scaled(alike->second, column);
  learn();
  return term;
}

bool Solver::find_product(const Column& column) {
  const auto found = products_.find(pattern_of(column));
  if (found == products_.end()) return false;
  scaled(add({Kind::Product, found->second.first, found->second.second}), column);
  return true;
}

bool Solver::find_sum(const Column& column) {
  const Column target = differences(column);
  for (auto first = by_pattern_.begin(); first != by_pattern_.end(); ++first) {
    for (auto second = by_pattern_.begin(); second != first; ++second) {
      const auto weights = combination(target, first->first, second->first);
      if (!weights) continue;
      add({Kind::Sum, scaled(first->second, first->first), scaled(second->second, second->first),
           weights->first, weights->second, column[0]});
      return true;
    }
  }
  return false;
}

bool Solver::find_longer_sum(const Column& column) {
  const Column target = differences(column);
  for (const auto& [pattern, term] : by_pattern_) {
    const size_t i = std::ranges::max_element(pattern, {}, [](int64_t x) { return std::abs(x); }) -
                     pattern.begin();
    const int64_t weight =
        std::llround(static_cast<double>(target[i]) / static_cast<double>(pattern[i]));
    Column rest = column;
    for (size_t k = 0; k < rest.size(); ++k) rest[k] -= weight * pattern[k];
    if (weight == 0 || !std::ranges::all_of(rest, is_moderate) || !find_sum(rest)) continue;
    const int64_t others = std::ssize(terms_[0]) - 1;
    add({Kind::Sum, scaled(term, pattern), others, weight, 1});
    return true;
  }
  return false;
}

bool Solver::find_quotient(const Column& column, int64_t divisor) {
  const Column target = pattern_of(column);
  for (const auto& [pattern, term] : by_pattern_) {
    const auto [low, high] = std::ranges::minmax_element(pattern);
    const double slope =
        static_cast<double>(target[high - pattern.begin()] - target[low - pattern.begin()]) /
        static_cast<double>(*high - *low);
    if (std::abs(slope) > kMostDenominator) continue;
    const int64_t times = std::llround(slope * static_cast<double>(divisor));
    if (times == 0 || std::gcd(times, divisor) != 1 ||
        (std::abs(times) > 1 && kMostDenominator % divisor != 0)) {
      continue;
    }
    // The offsets c for which (times * pattern + c) / divisor is the target.
    Wide least = 0;
    Wide most = divisor - 1;
    for (size_t i = 0; i < target.size() && least <= most; ++i) {
      const Wide start = Wide{divisor} * target[i] - Wide{times} * pattern[i];
      least = std::max(least, start);
      most = std::min(most, start + divisor - 1);
    }
    if (least > most) continue;
    is_ambiguous_ = is_ambiguous_ || least < most;
    const int64_t dividend = add({Kind::Sum, scaled(term, pattern), 0, times});
    scaled(add({Kind::Quotient, dividend, 0, divisor, 0, static_cast<int64_t>(least)}), column);
    return true;
  }
  return false;
}

void Solver::solve(std::vector<Column> unknown) {
  std::erase_if(unknown, [](const Column& x) {
    return !std::ranges::all_of(x, is_moderate) || std::ranges::count(x, x[0]) == std::ssize(x);
  });
  // Sizes come before their products.
  std::ranges::sort(unknown, {}, [](const Column& column) { return std::abs(column[0]); });
  const auto explains_one = [&](const auto& find) { return std::ranges::any_of(unknown, find); };
  for (bool has_found = true; has_found;) {
    std::erase_if(unknown, [&](const Column& column) { return term_for(column).has_value(); });
    has_found = explains_one([&](const Column& column) { return find_product(column); }) ||
                explains_one([&](const Column& column) { return find_sum(column); });
    // The smaller the divisor, the fewer traces settle the offset.
    for (int64_t divisor = 2; !has_found && !unknown.empty() && divisor <= kMostDivisor;
         ++divisor) {
      has_found = explains_one([&](const Column& x) { return find_quotient(x, divisor); });
    }
    has_found = has_found || explains_one([&](const Column& x) { return find_longer_sum(x); });
    if (has_found) learn();
  }
}

std::optional<Monomial> Solver::monomial_for(const std::vector<double>& values) {
  const auto is_whole = [](double x) { return std::abs(x) < 0x1p53 && x == std::round(x); };
  if (std::ranges::all_of(values, is_whole)) {
    const Column whole(values.begin(), values.end());
    solve({whole});
    if (const std::optional<int64_t> term = term_for(whole)) return Monomial{1, {{*term, 1}}};
  }
  const bool is_single =
      std::ranges::all_of(values, [](double x) { return static_cast<float>(x) == x; });
  const double tolerance = is_single ? 3e-7 : 1e-14;

  // A power of `times * values + shift`, where the values are a term's in lowest terms.
  struct Part {
    const std::pair<const Column, int64_t>& factor;
    double exponent;
    int64_t shift = 0;
    int64_t times = 1;
  };
  const auto fitting = [&](std::initializer_list<Part> parts) -> std::optional<Monomial> {
    const auto product = [&](size_t i) {
      double result = 1;
      for (const auto& [factor, exponent, shift, times] : parts) {
        result *= std::pow(static_cast<double>(Wide{times} * factor.first[i] + shift), exponent);
      }
      return result;
    };
    const double rough = values[0] / product(0);
    for (const double number : {std::round(rough), 1 / std::round(1 / rough), rough}) {
      size_t i = 0;
      while (i < values.size() &&
             std::abs(number * product(i) - values[i]) <= tolerance * std::abs(values[i])) {
        ++i;
      }
      if (i < values.size()) continue;
      Monomial result{number};
      for (const auto& [factor, exponent, shift, times] : parts) {
        const int64_t base = scaled(factor.second, factor.first);
        result.powers.push_back({add({Kind::Sum, base, 0, times, 0, shift}), exponent});
      }
      return result;
    }
    return std::nullopt;
  };
  for (const int64_t shift : {0, -1, 1}) {
    for (const auto& first : factors_) {
      for (const double exponent : {1.0, -1.0, 0.5, -0.5}) {
        if (auto found = fitting({{first, exponent, shift}})) return found;
      }
      for (const auto& second : factors_) {
        if (auto found = fitting({{first, 1, shift}, {second, -1, shift}})) return found;
      }
    }
  }
  // An unbiased variance of n values has n / (n - 1) or 1 / (n - 1).
  for (const auto& factor : factors_) {
    const size_t i = std::ranges::min_element(factor.first) - factor.first.begin();
    const auto multiple = [&](double n) {
      return std::llround(std::clamp(n / static_cast<double>(factor.first[i]), 1.0, 0x1p31));
    };
    int64_t times = multiple(values[i] / (values[i] - 1));
    if (auto found = fitting({{factor, 1, 0, times}, {factor, -1, -1, times}})) return found;
    times = multiple(1 / values[i] + 1);
    if (auto found = fitting({{factor, -1, -1, times}})) return found;
  }
  return std::nullopt;
}

}  // namespace plait::graph
