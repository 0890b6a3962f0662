#include "graph/dynamic/form.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "core/function_ref.h"
#include "core/tensor_impl.h"
#include "graph/dynamic/solver.h"
#include "plait/ops/pointwise.h"

namespace plait::graph {
namespace {

using List = Checkpoint::List;
using Dict = Checkpoint::Dict;
/// One place in each of the descriptions.
using Places = std::vector<const Checkpoint*>;

// A blank is a Dict with one of these keys.
constexpr const char* kInteger = "$integer";
constexpr const char* kReal = "$real";
constexpr const char* kDims = "$dims";

struct Obstacle {
  std::string reason;
  size_t witness;
};

bool is_same_tensor(const Tensor& a, const Tensor& b) {
  if (a.dtype() != b.dtype() || a.shape() != b.shape() || a.device() != b.device()) return false;
  if (a.impl().storage == b.impl().storage && a.impl().layout == b.impl().layout) return true;
  return !a.device().is_meta() && allclose(a, b, 0, 0, true);
}

/// Whether two places differ at most in numbers, or in what they contain.
bool has_same_outline(const Checkpoint& a, const Checkpoint& b) {
  if (a.value().index() != b.value().index()) return false;
  if (a.is<Tensor>()) return is_same_tensor(a.as<Tensor>(), b.as<Tensor>());
  if (a.is<List>()) return a.items().size() == b.items().size();
  if (a.is<Dict>()) {
    const auto key = &Dict::value_type::first;
    return std::ranges::equal(a.entries(), b.entries(), {}, key, key);
  }
  if (a.is<Dims>()) return a.as<Dims>().rank() == b.as<Dims>().rank();
  if (a.is<std::string>()) return a.as<std::string>() == b.as<std::string>();
  if (a.is<DType>()) return a.as<DType>() == b.as<DType>();
  return !a.is<bool>() || a.as<bool>() == b.as<bool>();
}

/// Walks the descriptions side by side, and makes one of them.
class Merger {
 public:
  /// Each gives the blank for numbers that are not all equal.
  Merger(FunctionRef<std::optional<Checkpoint>(const Column&)> integer,
         FunctionRef<std::optional<Checkpoint>(const std::vector<double>&)> real)
      : integer_(integer), real_(real) {}

  /// For the offset of each ref, that ref's strides.
  std::map<Column, std::vector<Column>> strides_by_offset;

  Checkpoint merge(const Places& places) {
    const Checkpoint& first = *places[0];
    for (size_t i = 1; i < places.size(); ++i) {
      if (has_same_outline(first, *places[i])) continue;
      throw Obstacle{first.is<Tensor>() ? "it makes or picks another tensor of constants"
                                        : "it runs other ops" + near(),
                     i};
    }
    if (first.is<int64_t>()) return merged(gathered(places, &Checkpoint::as<int64_t>), integer_);
    if (first.is<double>()) return merged(gathered(places, &Checkpoint::as<double>), real_);
    if (first.is<Dims>()) return merge_dims(places);
    if (first.is<List>()) return merge_lists(places);
    return first.is<Dict>() ? merge_dicts(places) : first;
  }

 private:
  template <typename Get>
  static std::vector<std::decay_t<std::invoke_result_t<Get, const Checkpoint&>>> gathered(
      const Places& places, const Get& get) {
    decltype(gathered(places, get)) values;
    values.reserve(places.size());
    for (const Checkpoint* place : places) values.push_back(std::invoke(get, *place));
    return values;
  }

  template <typename T, typename Explain>
  Checkpoint merged(const std::vector<T>& values, const Explain& explain) const {
    const auto other = std::ranges::find_if(values, [&](T x) {
      return std::bit_cast<int64_t>(x) != std::bit_cast<int64_t>(values[0]);
    });
    if (other == values.end()) return values[0];
    if (std::optional<Checkpoint> blank = explain(values)) return std::move(*blank);
    throw Obstacle{
        fmt::format("a number{} goes from {} to {} by no simple rule", near(), values[0], *other),
        static_cast<size_t>(other - values.begin())};
  }

  Checkpoint merge_dims(const Places& places) const {
    List items;
    for (int64_t d = 0; d < places[0]->as<Dims>().rank(); ++d) {
      const auto size = [&](const Checkpoint& place) { return place.as<Dims>()[d]; };
      items.push_back(merged(gathered(places, size), integer_));
    }
    if (std::ranges::all_of(items, &Checkpoint::is<int64_t>)) return *places[0];
    return Dict{{kDims, std::move(items)}};
  }

  void note_ref(const Places& places) {
    const auto offset = [](const Checkpoint& ref) { return ref.items()[4].as<int64_t>(); };
    std::vector<Column>& strides = strides_by_offset[gathered(places, offset)];
    for (int64_t d = 0; d < places[0]->items()[3].as<Dims>().rank(); ++d) {
      const auto stride = [&](const Checkpoint& ref) { return ref.items()[3].as<Dims>()[d]; };
      strides.push_back(gathered(places, stride));
    }
  }

  List merge_lists(const Places& places) {
    List items;
    for (size_t i = 0; i < places[0]->items().size(); ++i) {
      items.push_back(merge(gathered(places, [&](const Checkpoint& x) { return &x.items()[i]; })));
    }
    const List& first = places[0]->items();
    if (first.size() == 5 && first[3].is<Dims>() && places[0]->items()[4].as<int64_t>() > 0)
      note_ref(places);
    return items;
  }

  Dict merge_dicts(const Places& places) {
    const Checkpoint& first = *places[0];
    const bool is_node = first.contains("outputs") && first.contains("name");
    if (is_node) node_ = first.at("name").as<std::string>();
    Dict entries;
    for (size_t i = 0; i < first.entries().size(); ++i) {
      const auto value = [&](const Checkpoint& place) { return &place.entries()[i].second; };
      entries.emplace_back(first.entries()[i].first, merge(gathered(places, value)));
    }
    if (is_node) node_.clear();
    return entries;
  }

  std::string near() const { return node_.empty() ? "" : " at " + node_; }

  FunctionRef<std::optional<Checkpoint>(const Column&)> integer_;
  FunctionRef<std::optional<Checkpoint>(const std::vector<double>&)> real_;
  std::string node_;
};

/// An offset is a corner's indices times the strides. Those indices may show nowhere else.
std::vector<Column> parts_of(Column offset, std::vector<Column> strides) {
  std::ranges::sort(strides, std::greater());
  std::vector<Column> parts{offset};
  for (const Column& stride : strides) {
    if (std::ranges::count(stride, 0) > 0) continue;
    Column index = offset;
    Column distance = offset;
    for (size_t i = 0; i < offset.size(); ++i) {
      index[i] /= stride[i];
      offset[i] %= stride[i];
      distance[i] -= offset[i];
    }
    parts.insert(parts.end(), {index, distance, offset});
  }
  return parts;
}

Checkpoint filled(const Checkpoint& tree, std::span<const int64_t> terms) {
  if (tree.is<List>()) {
    List items;
    items.reserve(tree.items().size());
    for (const Checkpoint& item : tree.items()) items.push_back(filled(item, terms));
    return items;
  }
  if (!tree.is<Dict>()) return tree;
  if (tree.entries().size() == 1) {
    if (tree.contains(kInteger)) return term_at(terms, tree.at(kInteger).as<int64_t>());
    if (tree.contains(kReal)) return Monomial::restore(tree.at(kReal)).value(terms);
    if (tree.contains(kDims)) {
      Dims dims;
      for (const Checkpoint& item : tree.at(kDims).items()) {
        dims.push_back(filled(item, terms).as<int64_t>());
      }
      return dims;
    }
  }
  Dict entries;
  entries.reserve(tree.entries().size());
  for (const auto& [key, value] : tree.entries()) entries.emplace_back(key, filled(value, terms));
  return entries;
}

}  // namespace

Checkpoint Form::filled_in(const Sizes& sizes) const {
  std::vector<int64_t> terms = sizes;
  for (const Formula& formula : formulas) terms.push_back(formula.value(terms));
  return filled(tree, terms);
}

Fit fit_form(const std::vector<Checkpoint>& descriptions, const std::vector<Sizes>& samples,
             const std::vector<Formula>& known) {
  Places places;
  for (const Checkpoint& description : descriptions) places.push_back(&description);
  Solver solver(samples, known);
  std::set<Column> columns;
  const auto collect = [&](const Column& column) {
    columns.insert(column);
    return std::optional(Checkpoint());
  };
  const auto pass_over = [](const std::vector<double>&) { return std::optional(Checkpoint()); };
  const auto integer = [&](const Column& column) -> std::optional<Checkpoint> {
    const std::optional<int64_t> term = solver.term_for(column);
    return term ? std::optional<Checkpoint>(Dict{{kInteger, *term}}) : std::nullopt;
  };
  const auto real = [&](const std::vector<double>& values) -> std::optional<Checkpoint> {
    const std::optional<Monomial> found = solver.monomial_for(values);
    return found ? std::optional<Checkpoint>(Dict{{kReal, found->describe()}}) : std::nullopt;
  };
  try {
    Merger collector(collect, pass_over);
    collector.merge(places);
    solver.solve({columns.begin(), columns.end()});
    for (const auto& [offset, strides] : collector.strides_by_offset) {
      if (columns.contains(offset) && !solver.term_for(offset))
        solver.solve(parts_of(offset, strides));
    }
    Checkpoint tree = Merger(integer, real).merge(places);
    return {.form = {std::move(tree), solver.formulas()}, .is_ambiguous = solver.is_ambiguous()};
  } catch (const Obstacle& obstacle) {
    return {.obstacle = obstacle.reason, .witness = obstacle.witness};
  }
}

bool is_alike(const Checkpoint& first, const Checkpoint& second) {
  const auto integer = [](const Column&) { return std::optional<Checkpoint>(); };
  const auto real = [](const std::vector<double>& x) {
    constexpr double kRounding = 1e-6;
    const bool is_close = std::abs(x[0] / x[1] - 1) <= kRounding;
    return is_close ? std::optional(Checkpoint()) : std::nullopt;
  };
  try {
    Merger(integer, real).merge({&first, &second});
    return true;
  } catch (const Obstacle&) {
    return false;
  }
}

}  // namespace plait::graph
