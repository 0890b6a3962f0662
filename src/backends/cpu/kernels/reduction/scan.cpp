#include "ops/attributes/scan.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <type_traits>

#include "backends/cpu/kernels/elements.h"
#include "backends/cpu/kernels/kernels.h"
#include "backends/cpu/kernels/lines.h"
#include "backends/cpu/kernels/staging.h"
#include "core/dispatch.h"

namespace plait::cpu {
namespace {

/// Unsigned, so that integers wrap.
template <typename T>
using Total = std::conditional_t<std::is_integral_v<T>, uint64_t, double>;

/// A sum of exponentials as exp(largest) * scaled.
struct LogSum {
  double largest = -std::numeric_limits<double>::infinity();
  double scaled = 0;

  template <typename T>
  T add(T value) {
    // Equal infinities have no difference.
    const double gap = value == largest ? 0 : value - largest;
    const T ratio = std::exp(static_cast<T>(-std::abs(gap)));
    scaled = gap > 0 ? scaled * ratio + 1 : scaled + ratio;
    if (gap > 0) largest = value;
    return static_cast<T>(largest + std::log(static_cast<T>(scaled)));
  }
};

/// Calls `step(state, outer index, place along the line, inner index)` for each element, in the
/// order of its line. Each line has a state of its own.
template <typename State, typename Step>
void walk(const Lines& lines, bool reversed, State initial, const Step& shared_step) {
  lines.for_each_band([&](int64_t outer, int64_t first, int64_t width) {
    // Local copies stay in registers, since no store can reach them.
    const Step step = shared_step;
    const int64_t length = lines.length;
    if (width == 1) {
      State state = initial;
      for (int64_t i = 0; i < length; ++i) step(state, outer, reversed ? length - 1 - i : i, first);
      return;
    }
    std::array<State, Lines::kBand> states;
    std::fill_n(states.begin(), width, initial);
    for (int64_t i = 0; i < length; ++i) {
      const int64_t place = reversed ? length - 1 - i : i;
      for (int64_t j = 0; j < width; ++j) step(states[j], outer, place, first + j);
    }
  });
}

/// Writes `next(state, x[i])` to `y[i]`.
template <typename T, typename State, typename Next>
void accumulate(const Lines& lines, bool reversed, const T* x, T* y, State initial, Next next) {
  walk(lines, reversed, initial,
       [=, length = lines.length, inner = lines.inner](State& state, int64_t outer, int64_t place,
                                                       int64_t column) {
         const int64_t i = (outer * length + place) * inner + column;
         y[i] = static_cast<T>(static_cast<Wide<T>>(next(state, wide(x[i]))));
       });
}

void scan(const ScanAttributes& attributes, ViewSpan inputs, ViewSpan outputs) {
  const DType dtype = inputs[0].dtype;
  const Lines lines(inputs[0].shape, attributes.dim);
  const StagedInput input(inputs[0], dtype);
  const StagedOutput output(outputs[0], dtype);
  dispatch(dtype, [&]<typename T>() {
    using W = Wide<T>;
    const auto run = [&](auto initial, auto next) {
      accumulate(lines, attributes.reversed, input.data<T>(), output.data<T>(), initial, next);
    };
    if (attributes.combine == ScanAttributes::Combine::Sum) {
      run(Total<W>{0}, [](Total<W>& total, W value) { return total += value; });
    } else if (attributes.combine == ScanAttributes::Combine::Product) {
      run(Total<W>{1}, [](Total<W>& total, W value) { return total *= value; });
    } else if constexpr (std::is_floating_point_v<W>) {
      run(LogSum(), [](LogSum& total, W value) { return total.add(value); });
    }
  });
  output.commit();
}

void recurrence(const RecurrenceAttributes& attributes, ViewSpan inputs, ViewSpan outputs) {
  const DType dtype = inputs[0].dtype;
  const Lines lines(inputs[0].shape, attributes.dim);
  const StagedInput terms(inputs[0], dtype);
  const StagedInput links(inputs[1], dtype);
  const StagedOutput output(outputs[0], dtype);
  dispatch_float(dtype, [&]<typename T>() {
    const T* term = terms.data<T>();
    const T* link = links.data<T>();
    T* y = output.data<T>();
    walk(lines, attributes.reversed, 0.0,
         [&](double& total, int64_t outer, int64_t place, int64_t column) {
           const int64_t i = (outer * lines.length + place) * lines.inner + column;
           const int64_t behind = attributes.reversed ? place : place - 1;
           if (behind >= 0 && behind < lines.length - 1) {
             total *= link[(outer * (lines.length - 1) + behind) * lines.inner + column];
           }
           total += term[i];
           y[i] = static_cast<T>(total);
         });
  });
  output.commit();
}

template <typename T>
struct Leader {
  T value;
  int64_t place;
};

void running_extreme(const RunningExtremeAttributes& attributes, ViewSpan inputs,
                     ViewSpan outputs) {
  const DType dtype = inputs[0].dtype;
  const Lines lines(inputs[0].shape, attributes.dim);
  const StagedInput input(inputs[0], dtype);
  const StagedOutput values(outputs[0], dtype);
  const StagedOutput positions(outputs[1], DType::Int64);
  dispatch_stored(dtype, [&]<typename T>() {
    walk(lines, false, Leader<T>{},
         [x = input.data<T>(), y = values.data<T>(), places = positions.data<int64_t>(), lines,
          largest = attributes.largest](Leader<T>& leader, int64_t outer, int64_t place,
                                        int64_t column) {
           const int64_t i = (outer * lines.length + place) * lines.inner + column;
           const Wide<T> value = wide(x[i]);
           const bool leads = largest ? value >= wide(leader.value) : value <= wide(leader.value);
           if (leads || place == 0 || std::isnan(value)) leader = {x[i], place};
           y[i] = leader.value;
           places[i] = leader.place;
         });
  });
  values.commit();
  positions.commit();
}

const KernelRegistration<ScanAttributes, scan> kScan;
const KernelRegistration<RecurrenceAttributes, recurrence> kRecurrence;
const KernelRegistration<RunningExtremeAttributes, running_extreme> kRunningExtreme;

}  // namespace
}  // namespace plait::cpu
