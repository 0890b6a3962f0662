#pragma once

#include <optional>
#include <string>
#include <vector>

#include "graph/dynamic/formula.h"
#include "graph/dynamic/variables.h"

namespace plait::graph {

/// A graph's description with blanks for the numbers that depend on its variables.
struct Form {
  Checkpoint tree{};
  std::vector<Formula> formulas{};

  Checkpoint filled_in(const Sizes& sizes) const;
};

/// What came of the search for a form.
struct Fit {
  Form form{};
  /// If there is none: the reason, and the description that shows it beside the first.
  std::optional<std::string> obstacle{};
  size_t witness = 0;
  /// Descriptions at further sizes may lead to another form.
  bool is_ambiguous = false;
};

/// The form that gives each of the descriptions at its sizes. It may use the `known` formulas.
Fit fit_form(const std::vector<Checkpoint>& descriptions, const std::vector<Sizes>& samples,
             const std::vector<Formula>& known = {});

/// Whether they are equal, apart from the rounding of real numbers.
bool is_alike(const Checkpoint& first, const Checkpoint& second);

}  // namespace plait::graph
