#include "backends/cpu/ducc/lines.h"

#include <algorithm>
#include <array>
#include <type_traits>

#include "backends/cpu/ducc/lanes.h"
#include "backends/cpu/ducc/plan.h"
#include "backends/cpu/ducc/split.h"
#include "backends/cpu/runtime/scratch.h"
#include "backends/cpu/runtime/threads.h"

namespace plait::cpu::ducc {
namespace {

/// A dimension along which lines follow each other.
struct Axis {
  int64_t size;
  int64_t input_stride;
  int64_t output_stride;
};
using Axes = SmallVector<Axis, 6>;

/// The innermost first, and at least one. Lines that are not dense are fastest beside neighbours in
/// memory, so their side decides the order.
Axes axes_across(int64_t dim, const Layout& input, const Layout& output, bool by_input) {
  Axes axes;
  for (int64_t d = 0; d < input.rank(); ++d) {
    if (d == dim || input.shape[d] == 1) continue;
    axes.push_back({input.shape[d], input.strides[d], output.strides[d]});
  }
  std::sort(axes.begin(), axes.end(), [&](const Axis& a, const Axis& b) {
    return by_input ? a.input_stride < b.input_stride : a.output_stride < b.output_stride;
  });
  Axes merged;
  for (const Axis& axis : axes) {
    if (!merged.empty() && axis.input_stride == merged.back().input_stride * merged.back().size &&
        axis.output_stride == merged.back().output_stride * merged.back().size) {
      merged.back().size *= axis.size;
    } else {
      merged.push_back(axis);
    }
  }
  if (merged.empty()) merged.push_back({1, 0, 0});
  return merged;
}

/// Goes through the lines in the order of their axes.
class LineWalk {
 public:
  LineWalk(const Axes& axes, int64_t first_line) : axes_(axes) {
    for (const Axis& axis : axes) {
      places_.push_back(0);
      move(places_.size() - 1, first_line % axis.size);
      first_line /= axis.size;
    }
  }

  /// Describes the next `count` lines on both sides, and returns the number of runs.
  size_t take(int count, LineRun* inputs, LineRun* outputs) {
    size_t runs = 0;
    for (; count > 0; ++runs) {
      const auto taken = static_cast<int>(std::min<int64_t>(count, axes_[0].size - places_[0]));
      inputs[runs] = {input_, taken};
      outputs[runs] = {output_, taken};
      count -= taken;
      move(0, taken);
      for (size_t axis = 0; axis + 1 < axes_.size() && places_[axis] == axes_[axis].size; ++axis) {
        move(axis, -places_[axis]);
        move(axis + 1, 1);
      }
    }
    return runs;
  }

 private:
  void move(size_t axis, int64_t distance) {
    places_[axis] += distance;
    input_ += distance * axes_[axis].input_stride;
    output_ += distance * axes_[axis].output_stride;
  }

  const Axes& axes_;
  Dims places_;
  int64_t input_ = 0;
  int64_t output_ = 0;
};

/// One thread's buffers, in which it transforms a group of lines or a single one.
template <typename T, bool kHasLanes>
class Workbench {
 public:
  using Number = std::conditional_t<kHasLanes, Vector<T>, T>;
  using Group = std::conditional_t<kHasLanes, LineGroup<T>, SingleLine<T>>;

  Workbench(const LineTransform& transform, const Plan& plan, const Lines<T>& input,
            const Lines<T>& output)
      : transform_(transform),
        plan_(plan),
        length_(transform.length),
        given_(input.size),
        wanted_(output.size),
        scale_(static_cast<T>(transform.scale)) {
    const int64_t numbers = std::max({length_ * std::min(input.width, output.width),
                                      given_ * input.width, wanted_ * output.width});
    const int64_t room = ceil_div(numbers, kMargin) * kMargin + kMargin;
    const int64_t total = kMargin + room + std::max(room, plan.work_size() + kMargin);
    memory_ = Scratch(total * int64_t{sizeof(Number)});
    data_ = memory_.data<Number>() + kMargin;
    work_ = data_ + room;
  }

  void run(const Group& input, const Group& output, int64_t group) const {
    if (transform_.kind == FourierKind::FromReal) return from_real(input, output);
    if (transform_.kind == FourierKind::ToReal) return to_real(input, output);
    input.gather(data_);
    std::fill(data_ + 2 * given_, data_ + 2 * length_, Number{});
    Number* result = transformed(transform_.inverse);
    if constexpr (kHasLanes) {
      if (transform_.twiddles != nullptr) twiddle(result, group);
    }
    output.scatter(result, scale_, scale_);
  }

 private:
  /// Spare numbers around each buffer. They also keep the two from sharing cache sets.
  static constexpr int64_t kMargin = kHasLanes ? kLanes<T> + 4 : 80;

  Number* transformed(bool inverse) const {
    return static_cast<Number*>(plan_.run(data_, work_, inverse));
  }

  // A packed spectrum lacks the imaginary part of its first frequency, so as pairs it starts one
  // number earlier. To weigh the frequencies that have a negative, all are weighed and the others
  // are then put right.

  void from_real(const Group& input, const Group& output) const {
    input.gather(data_);
    std::fill(data_ + given_, data_ + length_, Number{});
    Number* pairs = transformed(false) - 1;
    const T weight = transform_.is_adjoint ? 2 : 1;
    pairs[0] = pairs[1] * (1 / weight);
    pairs[1] = Number{};
    if (length_ % 2 == 0) {
      pairs[length_] *= 1 / weight;
      pairs[length_ + 1] = Number{};
    }
    for (int64_t i = length_ / 2 + 1; i < wanted_; ++i) {
      pairs[2 * i] = pairs[2 * (length_ - i)];
      pairs[2 * i + 1] = -pairs[2 * (length_ - i) + 1];
    }
    output.scatter(pairs, scale_ * weight, (transform_.inverse ? -scale_ : scale_) * weight);
  }

  void to_real(const Group& input, const Group& output) const {
    Number* pairs = data_ - 1;
    input.gather(pairs);
    for (int64_t i = length_ / 2 + 1; i < given_; ++i) {
      pairs[2 * (length_ - i)] += pairs[2 * i];
      pairs[2 * (length_ - i) + 1] -= pairs[2 * i + 1];
    }
    if (2 * given_ <= length_) std::fill(pairs + 2 * given_, data_ + length_, Number{});
    if (!transform_.inverse) {
      for (int64_t i = 3; i <= length_; i += 2) pairs[i] = -pairs[i];
    }
    const T weight = transform_.is_adjoint ? 0.5 : 1;
    pairs[1] = pairs[0] * (1 / weight);
    if (length_ % 2 == 0) pairs[length_] *= 1 / weight;
    output.scatter(transformed(true), scale_ * weight, scale_ * weight);
  }

  void twiddle(Vector<T>* pairs, int64_t group) const {
    const T* of_lanes = static_cast<const T*>(transform_.twiddles->of_lanes);
    const T* of_group = static_cast<const T*>(transform_.twiddles->of_groups) + 2 * length_ * group;
    const T sign = transform_.inverse ? 1 : -1;
    for (int64_t i = 2; i < 2 * length_; i += 2) {
      const Vector<T> lane_real = load(of_lanes + i * kLanes<T>);
      const Vector<T> lane_imaginary = load(of_lanes + (i + 1) * kLanes<T>);
      const Vector<T> real = lane_real * of_group[i] - lane_imaginary * of_group[i + 1];
      const Vector<T> imaginary =
          (lane_real * of_group[i + 1] + lane_imaginary * of_group[i]) * sign;
      const Vector<T> old_real = pairs[i];
      pairs[i] = old_real * real - pairs[i + 1] * imaginary;
      pairs[i + 1] = old_real * imaginary + pairs[i + 1] * real;
    }
  }

  const LineTransform& transform_;
  const Plan& plan_;
  int64_t length_;
  int64_t given_;
  int64_t wanted_;
  T scale_;
  Scratch memory_;
  Number* data_;
  Number* work_;
};

template <typename T, bool kHasLanes>
void transform_all(const LineTransform& transform, const Lines<T>& input, const Lines<T>& output,
                   const Axes& axes, int64_t lines) {
  constexpr int kGroup = kHasLanes ? kLanes<T> : 1;
  const std::shared_ptr<const Plan> plan =
      cached_plan({.length = transform.length,
                   .is_real = transform.kind != FourierKind::Complex,
                   .is_double = std::is_same_v<T, double>,
                   .has_lanes = kHasLanes});
  const int64_t work = kGroup * transform.length * int64_t{sizeof(T)};
  parallel_for(ceil_div(lines, kGroup), grain_for(work), [&](int64_t begin, int64_t end) {
    const Workbench<T, kHasLanes> bench(transform, *plan, input, output);
    LineWalk walk(axes, begin * kGroup);
    std::array<LineRun, kGroup> inputs{};
    std::array<LineRun, kGroup> outputs{};
    for (int64_t group = begin; group < end; ++group) {
      const auto count = static_cast<int>(std::min<int64_t>(kGroup, lines - group * kGroup));
      const size_t runs = walk.take(count, inputs.data(), outputs.data());
      bench.run({input, {inputs.data(), runs}}, {output, {outputs.data(), runs}}, group);
    }
  });
}

/// Otherwise each line is split, which is faster for a few lines, or where a group would not stay
/// in cache. But a single line that is not dense uses little of the memory that it fetches.
template <typename T>
bool suits_lanes(const LineTransform& transform, int64_t lines, bool are_dense) {
  if (transform.twiddles != nullptr || transform.length < 256) return true;
  const int64_t numbers = transform.length * (transform.kind == FourierKind::Complex ? 2 : 1);
  return lines > kLanes<T> / 4 && numbers * kVectorBytes <= (are_dense ? 512 << 10 : 8 << 20);
}

template <typename T>
void transform_lines(const LineTransform& transform, const TensorView& input,
                     const TensorView& output) {
  const auto lines_of = [&](const TensorView& view, bool is_real) {
    const int64_t dim = transform.dim;
    return Lines<T>{view.data<T>(), is_real ? 1 : 2, view.shape[dim], view.strides[dim], 0};
  };
  Lines<T> from = lines_of(input, transform.kind == FourierKind::FromReal);
  Lines<T> to = lines_of(output, transform.kind == FourierKind::ToReal);
  const Axes axes = axes_across(transform.dim, input, output, !from.are_dense() || to.are_dense());
  from.spacing = axes[0].input_stride;
  to.spacing = axes[0].output_stride;
  const int64_t lines = output.numel() / to.size;
  if (suits_lanes<T>(transform, lines, from.are_dense() && to.are_dense())) {
    transform_all<T, true>(transform, from, to, axes, lines);
  } else {
    transform_all<T, false>(transform, from, to, axes, lines);
  }
}

}  // namespace

void plait_transform_lines(const LineTransform& transform, const TensorView& input,
                           const TensorView& output) {
  if (output.numel() == 0) return;
  if (output.dtype == DType::Float64) return transform_lines<double>(transform, input, output);
  transform_lines<float>(transform, input, output);
}

}  // namespace plait::cpu::ducc
