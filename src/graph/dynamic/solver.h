#pragma once

#include <map>
#include <optional>
#include <utility>
#include <vector>

#include "graph/dynamic/formula.h"

namespace plait::graph {

/// The values that a number has in each of the traces.
using Column = std::vector<int64_t>;

/// Finds formulas that give numbers from the variables in all of the traces.
class Solver {
 public:
  /// `samples` has the variables' values for each trace. `known` are formulas to build on.
  Solver(const std::vector<std::vector<int64_t>>& samples, const std::vector<Formula>& known);

  /// Explains as many of them as it can, also by each other.
  void solve(std::vector<Column> unknown);
  /// The term that has these values.
  std::optional<int64_t> term_for(const Column& column);
  std::optional<Monomial> monomial_for(const std::vector<double>& values);

  const std::vector<Formula>& formulas() const { return formulas_; }
  /// Whether a quotient would fit with another offset too, so that more traces have to tell.
  bool is_ambiguous() const { return is_ambiguous_; }

 private:
  int64_t add(const Formula& formula);
  /// Makes the newest term one that others may be explained by.
  void learn();
  /// The term for `column`, which is a linear function of this term.
  int64_t scaled(int64_t term, const Column& column);
  Column column_of(int64_t term) const;

  bool find_product(const Column& column);
  bool find_sum(const Column& column);
  /// For three terms, of which one is far larger than the others.
  bool find_longer_sum(const Column& column);
  bool find_quotient(const Column& column, int64_t divisor);

  /// For each trace, the values of all terms.
  std::vector<std::vector<int64_t>> terms_;
  std::vector<Formula> formulas_;
  std::map<Column, int64_t> by_values_;
  /// By their pattern, which is the same for all linear functions of a column: a term, and two
  /// terms whose product has it.
  std::map<Column, int64_t> by_pattern_;
  std::map<Column, std::pair<int64_t, int64_t>> products_;
  /// The terms that are no multiples of each other, by their values in lowest terms.
  std::map<Column, int64_t> factors_;
  bool is_ambiguous_ = false;
};

}  // namespace plait::graph
