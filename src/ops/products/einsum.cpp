// Reads einsum's equations. A letter's label is its character code, and the dimensions under an
// ellipsis count down from -1, starting at the last.

#include <algorithm>
#include <map>
#include <utility>

#include "core/check.h"
#include "ops/products/labelled.h"
#include "plait/ops/contraction.h"

namespace plait {
namespace {

constexpr std::string_view kEllipsis = "...";

/// The letters of one operand or of the result, around the ellipsis if there is one.
struct Subscripts {
  Dims before;
  Dims after;
  bool has_ellipsis = false;

  explicit Subscripts(std::string_view text) {
    for (size_t i = 0; i < text.size(); ++i) {
      const char letter = text[i];
      if (!has_ellipsis && text.substr(i).starts_with(kEllipsis)) {
        has_ellipsis = true;
        i += kEllipsis.size() - 1;
      } else if (letter != ' ') {
        PLAIT_CHECK((letter >= 'a' && letter <= 'z') || (letter >= 'A' && letter <= 'Z'),
                    "einsum: expected letters and at most one '...', but got '{}'", text);
        (has_ellipsis ? after : before).push_back(letter);
      }
    }
  }

  int64_t letters() const { return before.rank() + after.rank(); }

  Dims labels(int64_t under_ellipsis) const {
    Dims all = before;
    for (int64_t label = -under_ellipsis; has_ellipsis && label < 0; ++label) all.push_back(label);
    for (const int64_t label : after) all.push_back(label);
    return all;
  }
};

std::vector<Labelled> label_operands(std::string_view text, const std::vector<Tensor>& operands) {
  const size_t count = std::count(text.begin(), text.end(), ',') + 1;
  PLAIT_CHECK(count == operands.size(), "einsum: expected {} operands for '{}', but got {}", count,
              text, operands.size());
  std::vector<Labelled> terms;
  for (const Tensor& operand : operands) {
    const std::string_view own = text.substr(0, text.find(','));
    text.remove_prefix(std::min(own.size() + 1, text.size()));
    const Subscripts subscripts(own);
    const int64_t rest = operand.dim() - subscripts.letters();
    PLAIT_CHECK(rest == 0 || (rest > 0 && subscripts.has_ellipsis),
                "einsum: expected operand {} to have the dimensions '{}', but got shape {}",
                terms.size(), own, operand.shape());
    terms.push_back({operand, subscripts.labels(rest)});
  }
  return terms;
}

}  // namespace

Tensor einsum(std::string_view equation, const std::vector<Tensor>& operands) {
  const size_t arrow = equation.find("->");
  std::vector<Labelled> terms = label_operands(equation.substr(0, arrow), operands);
  std::map<int64_t, int64_t> uses;
  for (const Labelled& term : terms) {
    for (const int64_t label : term.labels) ++uses[label];
  }

  Dims result;
  if (arrow == std::string_view::npos) {
    for (const auto& [label, count] : uses) {
      if (label < 0 || count == 1) result.push_back(label);
    }
  } else {
    const int64_t under_ellipsis = uses.empty() ? 0 : std::max<int64_t>(0, -uses.begin()->first);
    result = Subscripts(equation.substr(arrow + 2)).labels(under_ellipsis);
    for (const int64_t label : result) {
      PLAIT_CHECK(uses.erase(label) == 1,
                  "einsum: expected the result to name each of the operands' letters at most once, "
                  "but got '{}' in '{}'",
                  static_cast<char>(label), equation);
    }
  }
  return contract("einsum", std::move(terms), result);
}

}  // namespace plait
