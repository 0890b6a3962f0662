#include <algorithm>
#include <array>
#include <cmath>
#include <functional>

#include "backends/cpu/kernels/elements.h"
#include "backends/cpu/kernels/kernels.h"
#include "backends/cpu/kernels/lines.h"
#include "backends/cpu/kernels/staging.h"
#include "ops/attributes/reduction.h"

namespace plait::cpu {
namespace {

template <typename T, typename NoBetter>
int64_t first_extreme(const T* line, int64_t length, NoBetter no_better) {
  int64_t position = 0;
  Wide<T> best = wide(line[0]);
  for (int64_t i = 0; i < length; ++i) {
    const Wide<T> value = wide(line[i]);
    if (no_better(value, best)) [[likely]] {
      continue;
    }
    if (std::isnan(value)) return i;
    position = i;
    best = value;
  }
  return position;
}

/// The same for `width` lines that lie side by side.
template <typename T, typename NoBetter>
void first_extremes(const T* band, const Lines& lines, int64_t width, int64_t* positions,
                    NoBetter no_better) {
  std::array<Wide<T>, Lines::kBand> best;
  std::transform(band, band + width, best.begin(), wide<T>);
  std::fill_n(positions, width, 0);
  for (int64_t i = 1, length = lines.length, inner = lines.inner; i < length; ++i) {
    const T* row = band + i * inner;
    for (int64_t j = 0; j < width; ++j) {
      const Wide<T> value = wide(row[j]);
      const bool leads = !no_better(value, best[j]) && !std::isnan(best[j]);
      best[j] = leads ? value : best[j];
      positions[j] = leads ? i : positions[j];
    }
  }
}

template <typename T, typename NoBetter>
void find_extremes(const Lines& lines, const T* input, T* values, int64_t* positions,
                   NoBetter no_better) {
  if (lines.inner == 1) {
    return parallel_for(lines.outer, grain_for(4 * lines.length), [&](int64_t begin, int64_t end) {
      for (int64_t i = begin, length = lines.length; i < end; ++i) {
        positions[i] = first_extreme(input + i * length, length, no_better);
        values[i] = input[i * length + positions[i]];
      }
    });
  }
  lines.for_each_band([&](int64_t outer, int64_t first, int64_t width) {
    const T* band = input + outer * lines.length * lines.inner + first;
    const int64_t result = outer * lines.inner + first;
    first_extremes(band, lines, width, positions + result, no_better);
    for (int64_t j = 0; j < width; ++j) {
      values[result + j] = band[positions[result + j] * lines.inner + j];
    }
  });
}

/// Works in the order in which the input lies in memory.
void extreme(const ExtremeAttributes& attributes, ViewSpan inputs, ViewSpan outputs) {
  const DType dtype = inputs[0].dtype;
  const Dims order = stride_order(inputs[0].strides);
  const auto ordered = [&](const TensorView& view) { return view.with(view.permuted(order)); };
  const StagedInput input(ordered(inputs[0]), dtype);
  const StagedOutput values(ordered(outputs[0]), dtype);
  const StagedOutput positions(ordered(outputs[1]), DType::Int64);
  const Lines lines(input.view().shape, std::ranges::find(order, attributes.dim) - order.begin());
  dispatch_stored(dtype, [&]<typename T>() {
    const auto find = [&](auto no_better) {
      find_extremes(lines, input.data<T>(), values.data<T>(), positions.data<int64_t>(), no_better);
    };
    attributes.largest ? find(std::less_equal<>()) : find(std::greater_equal<>());
  });
  values.commit();
  positions.commit();
}

const KernelRegistration<ExtremeAttributes, extreme> kExtreme;

}  // namespace
}  // namespace plait::cpu
