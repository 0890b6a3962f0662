// Finds out how a function depends on sizes, by tracing it at many of them. That costs little, as a
// trace computes nothing.

#include <algorithm>
#include <map>
#include <numeric>
#include <random>
#include <set>

#include "graph/dynamic/dynamic_trace.h"
#include "graph/dynamic/resizing.h"

namespace plait::graph {
namespace {

using Range = Variables::Range;

constexpr int kRandomSamples = 24;
/// Enough in a row for the largest divisor that formulas have.
constexpr size_t kMostSamples = 1200;
constexpr int64_t kMostStep = 4096;

/// A tensor without values that is like `example` but for its shape.
Tensor reshaped(const Tensor& example, const Dims& shape) {
  const Layout& given = example.impl().layout;
  std::vector<int64_t> order(shape.rank());
  std::iota(order.rbegin(), order.rend(), 0);
  if (!given.is_contiguous() && given.is_dense()) {
    std::ranges::stable_sort(order, {}, [&](int64_t dim) { return given.strides[dim]; });
  }
  check_shape("trace", shape);
  Layout layout{shape, shape};
  int64_t stride = 1;
  for (const int64_t dim : order) layout.strides[dim] = std::exchange(stride, stride * shape[dim]);
  return placeholder(layout, example.dtype(), example.device())
      .requires_grad_(example.requires_grad());
}

class Prober {
 public:
  Prober(const NamedTrace& graph, const Capturer& capture, const std::vector<Tensor>& examples,
         const std::vector<DynamicDim>& dims)
      : graph_(graph), capture_(capture), examples_(examples) {
    variables_ = Variables::of(dims, examples, graph.input_names);
    example_ = variables_.read("trace", examples, graph.input_names);
    scripts_.emplace(example_, graph.trace->script());
  }

  DynamicTrace::Evidence find() {
    for (size_t i = 0; i < example_.size(); ++i) find_range(i);
    for (int i = 0; i < kRandomSamples; ++i) add_sample(random_sizes());
    // Python loops over a size have to show before that gets large.
    fit();
    for (size_t i = 0; i < example_.size(); ++i) add_large_samples(i);
    for (Sizes row = found_.samples[0]; fit() && found_.samples.size() < kMostSamples;) {
      for (size_t count = found_.samples.size() / 2; count-- > 0;) add_sample(row = next_of(row));
    }
    check(example_);
    check_small_sizes();
    for (const Sizes& sizes : found_.samples) found_.scripts.push_back(scripts_.at(sizes));
    return std::move(found_);
  }

 private:
  static Sizes with(Sizes sizes, size_t variable, int64_t value) {
    sizes[variable] = value;
    return sizes;
  }

  /// Whether the function accepts these sizes.
  bool traces(const Sizes& sizes) {
    if (scripts_.contains(sizes)) return true;
    try {
      std::vector<Tensor> inputs;
      for (const Tensor& example : examples_) {
        const Dims shape = variables_.shape_at(sizes, std::ssize(inputs), example.shape());
        inputs.push_back(shape == example.shape() ? example : reshaped(example, shape));
      }
      Script script = capture_(inputs);
      name_arguments(script, graph_.input_names);
      scripts_.emplace(sizes, std::move(script));
      return true;
    } catch (const Error& error) {
      failure_ = fmt::format("at {} it fails: {}", variables_.text(sizes), error.what());
      return false;
    }
  }

  /// The value nearest to `wanted` that the function accepts, going from the one in `sizes`.
  int64_t furthest(const Sizes& sizes, size_t variable, int64_t wanted) {
    const int64_t start = sizes[variable];
    const int64_t step =
        wanted < start ? -variables_.ranges[variable].step : variables_.ranges[variable].step;
    int64_t good = 0;
    int64_t bad = (wanted - start) / step + 1;
    for (int64_t next = bad - 1; next > good; next = (good + bad) / 2) {
      (traces(with(sizes, variable, start + next * step)) ? good : bad) = next;
    }
    return start + good * step;
  }

  /// Whether the function accepts the next few values in this direction.
  bool goes_on(size_t variable, int64_t step) {
    const Range& range = variables_.ranges[variable];
    for (int64_t count = 1; count <= 2; ++count) {
      const int64_t value = example_[variable] + count * step;
      if (value < range.min || value > range.max) return count > 1;
      if (!traces(with(example_, variable, value))) return false;
    }
    return true;
  }

  /// Finds the step and the least value, and how large samples may be.
  void find_range(size_t variable) {
    Range& range = variables_.ranges[variable];
    const int64_t given = example_[variable];
    std::string first_failure;
    for (;; ++range.step) {
      PLAIT_CHECK(range.step <= kMostStep && range.min < range.max,
                  "trace: expected the function to accept another {} than {}, but {}. Dimensions "
                  "that change together need the same name",
                  range.name, given, first_failure.empty() ? "its range has none" : first_failure);
      if (given % range.step != 0 && !std::has_single_bit<uint64_t>(range.step)) continue;
      if (goes_on(variable, range.step) || goes_on(variable, -range.step)) break;
      if (first_failure.empty()) first_failure = failure_;
    }
    // Ops take other paths for a size of 1, which samples have to stay clear of.
    constexpr int64_t kAmple = 256;
    const int64_t wanted = std::max({4 * given, kAmple, kAmple / 16 * range.step});
    const int64_t high = furthest(example_, variable, std::min(wanted, range.max));
    if (high + range.step <= wanted) range.max = high;
    range.min = furthest(example_, variable, range.min);
    int64_t low =
        high - (high - std::max({high / 3, range.min, int64_t{2}})) / range.step * range.step;
    if (low >= high) low = range.min;
    ample_.emplace_back(low, high);
  }

  Sizes random_sizes() {
    Sizes sizes;
    for (const auto& [low, high] : ample_) {
      const int64_t step = variables_.ranges[sizes.size()].step;
      sizes.push_back(low + static_cast<int64_t>(random_() % ((high - low) / step + 1)) * step);
    }
    return sizes;
  }

  Sizes next_of(Sizes sizes) const {
    for (size_t i = 0; i < sizes.size(); ++i) {
      const Range& range = variables_.ranges[i];
      sizes[i] = sizes[i] < range.max ? sizes[i] + range.step : ample_[i].first;
    }
    return sizes;
  }

  void add_sample(const Sizes& sizes) {
    PLAIT_CHECK(traces(sizes),
                "trace: expected the function to accept all sizes within their ranges, but {}. "
                "Narrow the ranges, or give a size as a multiple",
                failure_);
    found_.samples.push_back(sizes);
    descriptions_.push_back(describe_script(scripts_.at(sizes)));
  }

  /// Goes up to the largest value that the function accepts, where thresholds in its code show.
  void add_large_samples(size_t variable) {
    constexpr int64_t kGrowth = 8;
    Range& range = variables_.ranges[variable];
    Sizes sizes = found_.samples[0];
    for (int64_t wanted = ample_[variable].second;; wanted *= kGrowth) {
      sizes[variable] = furthest(sizes, variable, std::min(wanted, range.max));
      add_sample(sizes);
      if (wanted >= range.max || sizes[variable] + range.step <= wanted) break;
    }
    range.max = sizes[variable];
  }

  /// Returns whether more samples are needed.
  bool fit() {
    Fit found = fit_form(descriptions_, found_.samples);
    if (found.obstacle) {
      refuse(fmt::format("between {} and {} {}", variables_.text(found_.samples[0]),
                         variables_.text(found_.samples[found.witness]), *found.obstacle));
    }
    found_.form = std::move(found.form);
    return found.is_ambiguous;
  }

  [[noreturn]] static void refuse(const std::string& reason) {
    fail(
        "trace: the function depends on a dynamic size in a way that a graph cannot follow: {}. "
        "Keep such sizes out by a min, a max or a multiple, or leave the dimension static",
        reason);
  }

  /// Ops have shortcuts for small sizes, so there the function may also differ in form only.
  void check(const Sizes& sizes) {
    if (!traces(sizes)) return;
    const Script& traced = scripts_.at(sizes);
    const Checkpoint described = found_.form.filled_in(sizes);
    std::string reason = "it computes something else than at other sizes";
    try {
      const Script general = resized(scripts_.at(found_.samples[0]), described, variables_, sizes);
      if (is_alike(described, describe_script(traced)) || compute_the_same(traced, general)) return;
    } catch (const Error& error) {
      reason = fmt::format("the graph for other sizes does not hold ({})", error.what());
    }
    refuse(fmt::format("at {} {}", variables_.text(sizes), reason));
  }

  void check_small_sizes() {
    constexpr int64_t kInARow = 4;
    Sizes least;
    for (const Range& range : variables_.ranges) least.push_back(range.min);
    check(least);
    for (size_t i = 0; i < least.size(); ++i) {
      const int64_t step = variables_.ranges[i].step;
      for (int64_t n = 0; least[i] + n * step < ample_[i].first; n += n < kInARow ? 1 : n) {
        check(with(example_, i, least[i] + n * step));
      }
    }
  }

  const NamedTrace& graph_;
  const Capturer& capture_;
  const std::vector<Tensor>& examples_;
  DynamicTrace::Evidence found_;
  Variables& variables_ = found_.variables;
  Sizes& example_ = found_.example;
  /// For each variable, the values that random samples lie between.
  std::vector<std::pair<int64_t, int64_t>> ample_;
  std::map<Sizes, Script> scripts_;
  /// One for each sample.
  std::vector<Checkpoint> descriptions_;
  /// Why the function last refused sizes.
  std::string failure_;
  // NOLINTNEXTLINE(cert-msc32-c, cert-msc51-cpp): the same function gives the same graph
  std::mt19937_64 random_;
};

}  // namespace

Graph make_dynamic(const Graph& graph, const Capturer& capture, const std::vector<Tensor>& examples,
                   const std::vector<DynamicDim>& dims) {
  if (dims.empty()) return graph;
  auto result = std::make_shared<NamedTrace>(graph.impl());
  result->dynamic =
      std::make_shared<DynamicTrace>(Prober(graph.impl(), capture, examples, dims).find());
  return Graph(std::move(result));
}

}  // namespace plait::graph
