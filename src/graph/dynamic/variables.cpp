#include "graph/dynamic/variables.h"

#include <algorithm>

#include "core/check.h"

namespace plait::graph {
namespace {

/// No size, bound, scale or shift is larger, so their sums and products cannot overflow.
constexpr int64_t kMostSize = INT32_MAX;

void check_use(const Variables::Use& use, int64_t inputs, int64_t variables) {
  PLAIT_CHECK_AS(ValueError, use.input >= 0 && use.input < inputs,
                 "trace: expected a dynamic dimension of one of {} inputs, but got input {}",
                 inputs, use.input);
  PLAIT_CHECK_AS(ValueError,
                 use.scale > 0 && use.scale <= kMostSize && use.shift >= -kMostSize &&
                     use.shift <= kMostSize && use.variable >= 0 && use.variable < variables,
                 "trace: expected a positive multiple of a variable, but got the scale {} and the "
                 "shift {}",
                 use.scale, use.shift);
}

}  // namespace

Variables Variables::of(const std::vector<DynamicDim>& dims, const std::vector<Tensor>& examples,
                        const std::vector<std::string>& names) {
  Variables result;
  for (const DynamicDim& dim : dims) {
    const int64_t variable =
        std::ranges::find(result.ranges, dim.name, &Range::name) - result.ranges.begin();
    if (variable == std::ssize(result.ranges)) result.ranges.push_back({dim.name, 0, kMostSize});
    Use use{dim.input, dim.dim, variable, dim.scale, dim.shift};
    check_use(use, std::ssize(examples), std::ssize(result.ranges));
    const int64_t rank = examples[use.input].dim();
    PLAIT_CHECK_AS(IndexError, use.dim >= -rank && use.dim < rank,
                   "trace: expected a dynamic dimension among the {} of '{}', but got {}", rank,
                   names[use.input], use.dim);
    if (use.dim < 0) use.dim += rank;
    const auto is_same = [&](const Use& x) { return x.input == use.input && x.dim == use.dim; };
    PLAIT_CHECK_AS(ValueError, std::ranges::none_of(result.uses, is_same),
                   "trace: expected dimension {} of '{}' to be named once, but got it twice",
                   use.dim, names[use.input]);
    result.uses.push_back(use);
    Range& range = result.ranges[variable];
    // No dimension is empty.
    const int64_t least = use.shift > 0 ? 0 : (use.scale - use.shift) / use.scale;
    range.min = std::max({range.min, least, dim.min});
    range.max = std::min(range.max, dim.max.value_or(kMostSize));
  }
  constexpr int64_t kUsualMax = int64_t{1} << 20;
  constexpr int64_t kUsualGrowth = 64;
  const Sizes given = result.read("trace", examples, names);
  for (size_t i = 0; i < given.size(); ++i) {
    int64_t& max = result.ranges[i].max;
    if (max == kMostSize) max = std::clamp(kUsualGrowth * given[i], kUsualMax, kMostSize);
  }
  return result;
}

Sizes Variables::read(std::string_view op, const std::vector<Tensor>& inputs,
                      const std::vector<std::string>& names) const {
  Sizes sizes(ranges.size(), -1);
  for (const Use& use : uses) {
    const Tensor& input = inputs[use.input];
    const std::string& name = names[use.input];
    PLAIT_CHECK(input.defined() && use.dim < input.dim(),
                "{}: expected '{}' to have a dimension {}, but got {}", op, name, use.dim,
                input.defined() ? fmt::format("shape {}", input.shape()) : "None");
    const Range& range = ranges[use.variable];
    const auto size_at = [&](int64_t value) { return use.scale * value + use.shift; };
    const int64_t size = input.size(use.dim);
    int64_t& value = sizes[use.variable];
    PLAIT_CHECK(value < 0 || size == size_at(value),
                "{}: expected dimension {} of '{}' to be {}, as {} is {}, but got shape {}", op,
                use.dim, name, size_at(value), range.name, value, input.shape());
    const int64_t step = use.scale * range.step;
    PLAIT_CHECK(size >= size_at(range.min) && size <= size_at(range.max) &&
                    (size - size_at(range.min)) % step == 0,
                "{}: expected dimension {} of '{}' to be from {} to {}{}, but got shape {}", op,
                use.dim, name, size_at(range.min), size_at(range.max),
                step == 1 ? "" : fmt::format(" in steps of {}", step), input.shape());
    value = (size - use.shift) / use.scale;
  }
  return sizes;
}

Dims Variables::shape_at(const Sizes& sizes, int64_t input, Dims shape) const {
  for (const Use& use : uses) {
    if (use.input == input) shape[use.dim] = use.scale * sizes[use.variable] + use.shift;
  }
  return shape;
}

std::string Variables::text(const Sizes& sizes) const {
  std::string result;
  for (size_t i = 0; i < sizes.size(); ++i) {
    result += fmt::format("{}{}={}", i == 0 ? "" : ", ", ranges[i].name, sizes[i]);
  }
  return result;
}

Checkpoint Variables::describe() const {
  using List = Checkpoint::List;
  List saved_ranges;
  List saved_uses;
  for (const Range& x : ranges) saved_ranges.emplace_back(List{x.name, x.min, x.max, x.step});
  for (const Use& x : uses) {
    saved_uses.emplace_back(List{x.input, x.dim, x.variable, x.scale, x.shift});
  }
  return Checkpoint::Dict{{"ranges", std::move(saved_ranges)}, {"uses", std::move(saved_uses)}};
}

Variables Variables::restore(const Checkpoint& saved, int64_t inputs) {
  Variables result;
  for (const Checkpoint& range : saved.at("ranges").items()) {
    const Checkpoint::List& items = range.items();
    PLAIT_CHECK(items.size() == 4, "expected 4 items for a range, but got {}", items.size());
    const auto number = [&](size_t i) { return items[i].as<int64_t>(); };
    PLAIT_CHECK(number(1) >= 0 && number(1) <= number(2) && number(2) <= kMostSize &&
                    number(3) > 0 && number(3) <= kMostSize,
                "expected a range of sizes");
    result.ranges.push_back({items[0].as<std::string>(), number(1), number(2), number(3)});
  }
  for (const Checkpoint& use : saved.at("uses").items()) {
    const Checkpoint::List& items = use.items();
    PLAIT_CHECK(items.size() == 5, "expected 5 items for a dimension, but got {}", items.size());
    const auto number = [&](size_t i) { return items[i].as<int64_t>(); };
    PLAIT_CHECK(number(1) >= 0, "expected a dimension, but got {}", number(1));
    result.uses.push_back({number(0), number(1), number(2), number(3), number(4)});
    check_use(result.uses.back(), inputs, std::ssize(result.ranges));
  }
  return result;
}

}  // namespace plait::graph
