// Finds out how a function depends on sizes, by tracing it at many of them. That costs little, as a
// trace computes nothing.

#include <algorithm>
#include <map>
#include <numeric>
#include <random>
#include <set>

#include "graph/dynamic/comparing.h"
#include "graph/dynamic/dynamic_trace.h"
#include "graph/dynamic/resizing.h"

namespace plait::graph {
namespace {

using Range = Variables::Range;

constexpr int kRandomSamples = 24;
/// Enough in a row for the largest divisor that formulas have.
constexpr size_t kMostInARow = 1024;
constexpr int64_t kMostStep = 4096;
constexpr int64_t kMostBytes = int64_t{1} << 44;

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
    draw_samples();
    // Python loops over a size have to show before that gets large.
    fit();
    for (size_t i = 0; i < example_.size(); ++i) find_max(i);
    add_tests();
    for (size_t known = 0; std::exchange(known, found_.samples.size()) < found_.samples.size();) {
      for (const Sizes& sizes : std::vector(tests_.begin(), tests_.end())) test(sizes);
    }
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
    found_.samples.push_back(sizes);
    descriptions_.push_back(describe_script(scripts_.at(sizes)));
  }

  /// Sizes at which the function runs other ops than usual are only tested.
  void offer_sample(const Sizes& sizes) {
    PLAIT_CHECK(traces(sizes),
                "trace: expected the function to accept all sizes within their ranges, but {}. "
                "Narrow the ranges, or give a size as a multiple",
                failure_);
    if (usual_ops_ == ops_of(scripts_.at(sizes))) return add_sample(sizes);
    has_shortcuts_ = usual_ops_.has_value();
    tests_.insert(sizes);
  }

  void draw_samples() {
    for (int i = 0; i < kRandomSamples; ++i) offer_sample(random_sizes());
    std::map<std::string, int> counts;
    for (const Sizes& sizes : tests_) ++counts[ops_of(scripts_.at(sizes))];
    const auto& [ops, count] =
        *std::ranges::max_element(counts, {}, [](const auto& x) { return x.second; });
    usual_ops_ = ops;
    for (const Sizes& sizes : std::exchange(tests_, {})) {
      // If no ops are usual, the fit says what differs.
      count > 2 || counts.size() == 1 ? offer_sample(sizes) : add_sample(sizes);
    }
    for (int i = 0;
         i < kRandomSamples * kRandomSamples && std::ssize(found_.samples) < kRandomSamples; ++i) {
      offer_sample(random_sizes());
    }
  }

  void find_max(size_t variable) {
    constexpr int64_t kGrowth = 8;
    Range& range = variables_.ranges[variable];
    Sizes sizes = found_.samples[0];
    for (int64_t wanted = ample_[variable].second;; wanted *= kGrowth) {
      sizes[variable] = furthest(sizes, variable, std::min(wanted, range.max));
      test(sizes);
      if (wanted >= range.max || sizes[variable] + range.step <= wanted) break;
    }
    range.max = sizes[variable];
    tests_.insert(sizes);
  }

  /// The value in its range that is this or next below it.
  int64_t nearest(size_t variable, int64_t value) const {
    const Range& range = variables_.ranges[variable];
    return range.min +
           (std::clamp(value, range.min, range.max) - range.min) / range.step * range.step;
  }

  /// Where branches on sizes are likely to show: at small ones, round ones and extremes.
  void add_tests() {
    constexpr int64_t kInARow = 64;
    const auto add_for_all = [&](const auto& value_of) {
      Sizes sizes;
      while (sizes.size() < example_.size())
        sizes.push_back(nearest(sizes.size(), value_of(sizes.size())));
      tests_.insert(sizes);
    };
    const std::vector<Range>& ranges = variables_.ranges;
    tests_.insert(example_);
    for (size_t i = 0; i < ranges.size(); ++i) {
      const Range& range = ranges[i];
      for (int64_t n = 0; range.min + n * range.step <= range.max; n += n < kInARow ? 1 : n / 4) {
        tests_.insert(
            with(n < kInARow ? example_ : found_.samples[0], i, range.min + n * range.step));
      }
      add_for_all([&](size_t k) { return k == i ? range.min : ample_[k].second; });
    }
    add_for_all([&](size_t k) { return ranges[k].min; });
    for (int64_t power = 2; power <= INT32_MAX; power *= 2) {
      for (const int64_t odd : {1, 3, 5, 7})
        add_for_all([&](size_t /*all*/) { return odd * power; });
    }
  }

  void fit() {
    Sizes row = found_.samples[0];
    for (size_t in_a_row = 0;;) {
      Fit found = fit_form(descriptions_, found_.samples);
      if (found.obstacle) {
        refuse(fmt::format("between {} and {} {}", variables_.text(found_.samples[0]),
                           variables_.text(found_.samples[found.witness]), *found.obstacle));
      }
      found_.form = std::move(found.form);
      // The sizes that would settle it may be just those at which ops take a shortcut.
      if (!found.is_ambiguous || in_a_row >= (has_shortcuts_ ? kMostInARow / 4 : kMostInARow))
        return;
      const size_t end = std::max<size_t>(2 * in_a_row, kRandomSamples);
      for (; in_a_row < end; ++in_a_row) offer_sample(row = next_of(row));
    }
  }

  [[noreturn]] static void refuse(const std::string& reason) {
    fail(
        "trace: the function depends on a dynamic size in a way that a graph cannot follow: {}. "
        "Keep such sizes out by a min, a max or a multiple, or leave the dimension static",
        reason);
  }

  /// Checks the form at these sizes. They become a sample if it has to learn from them.
  void test(const Sizes& sizes) {
    if (!traces(sizes)) return;
    const Script& traced = scripts_.at(sizes);
    const auto fits_no_machine = [](const Buffer& buffer) { return buffer.bytes > kMostBytes; };
    if (std::ranges::any_of(traced.forward.ir.buffers, fits_no_machine)) return;
    const Checkpoint described = found_.form.filled_in(sizes);
    if (is_alike(described, describe_script(traced))) return;
    const bool is_ample = std::ranges::equal(
        sizes, ample_, [](int64_t size, const auto& bounds) { return size >= bounds.first; });
    if (is_ample && usual_ops_ == ops_of(traced)) {
      if (std::ranges::count(found_.samples, sizes) > 0) return;
      add_sample(sizes);
      return fit();
    }
    std::optional<Script> general;
    try {
      general = resized(scripts_.at(found_.samples[0]), described, variables_, sizes);
    } catch (const Error&) {
      refuse(fmt::format("at {} its ops are not those of larger sizes", variables_.text(sizes)));
    }
    const bool is_within_example = std::ranges::equal(sizes, example_, std::less_equal());
    const bool is_sound = is_within_example || !is_costly(traced)
                              ? compute_the_same(traced, *general)
                              : !is_ample || differ_in_copies(traced, *general);
    if (!is_sound)
      refuse(fmt::format("at {} it computes something else than at other sizes",
                         variables_.text(sizes)));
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
  /// Those of most sizes.
  std::optional<std::string> usual_ops_;
  bool has_shortcuts_ = false;
  /// The largest come first, so that an error names the size to which `min` has to be raised.
  std::set<Sizes, std::greater<>> tests_;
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
