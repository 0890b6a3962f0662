#include "ops/attributes/search.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <type_traits>

#include "backends/cpu/kernels/elements.h"
#include "backends/cpu/kernels/kernels.h"
#include "backends/cpu/kernels/staging.h"
#include "backends/cpu/runtime/threads.h"

namespace plait::cpu {
namespace {

/// Bisects for several values in step and without branches, so that their cache misses overlap.
template <typename S, typename T, bool kRight>
void search(const S* sorted, int64_t length, const T* values, int64_t count, int64_t* places) {
  constexpr int64_t kBatch = 16;
  const auto precedes = [](S element, Wide<T> value) {
    return kRight ? wide(element) <= value : wide(element) < value;
  };
  for (int64_t first = 0; first < count; first += kBatch) {
    const int64_t size = std::min(kBatch, count - first);
    std::array<Wide<T>, kBatch> batch;
    std::transform(values + first, values + first + size, batch.begin(), wide<T>);
    std::array<int64_t, kBatch> low{};
    for (int64_t left = length; left > 1; left -= left / 2) {
      const int64_t half = left / 2;
      for (int64_t i = 0; i < size; ++i) {
        low[i] += half & -int64_t{precedes(sorted[low[i] + half - 1], batch[i])};
      }
    }
    for (int64_t i = 0; i < size; ++i) {
      const int64_t place = low[i] + (precedes(sorted[low[i]], batch[i]) ? 1 : 0);
      places[first + i] = std::isnan(batch[i]) ? length : place;
    }
  }
}

/// All three are contiguous.
template <typename S, typename T>
void search_rows(bool right, const TensorView& sorted, const TensorView& values,
                 const TensorView& places) {
  const int64_t length = sorted.shape.back();
  const int64_t width = places.numel() / (sorted.numel() / length);
  const auto run = right ? search<S, T, true> : search<S, T, false>;
  parallel_for(places.numel(), grain_for(16), [&](int64_t begin, int64_t end) {
    for (int64_t row = begin / width; begin < end; ++row) {
      const int64_t stop = std::min(end, (row + 1) * width);
      run(sorted.data<S>() + row * length, length, values.data<T>() + begin, stop - begin,
          places.data<int64_t>() + begin);
      begin = stop;
    }
  });
}

void searchsorted(const SearchSortedAttributes& attributes, ViewSpan inputs, ViewSpan outputs) {
  if (inputs[0].shape.back() == 0) return fill(outputs[0], 0);
  const DType dtype = inputs[0].dtype;
  // Widening a half at each step is slow, and a copy this small does no harm beside the result.
  const bool widens = is_half(dtype) && 8 * inputs[0].numel() <= outputs[0].numel();
  const StagedInput sorted(inputs[0], widens ? DType::Float32 : dtype);
  const StagedInput values(inputs[1], dtype);
  const StagedOutput places(outputs[0], DType::Int64);
  dispatch_stored(dtype, [&]<typename T>() {
    using Widened = std::conditional_t<kIsHalf<T>, float, T>;
    const auto run = widens ? search_rows<Widened, T> : search_rows<T, T>;
    run(attributes.right, sorted.view(), values.view(), places.view());
  });
  places.commit();
}

void run_numbers(const RunNumbersAttributes& attributes, ViewSpan inputs, ViewSpan outputs) {
  const int64_t count = inputs[0].numel();
  const StagedInput staged(inputs[0], DType::Int64);
  const StagedOutput result(outputs[0], DType::Int64);
  const auto* ends = staged.data<int64_t>();
  auto* numbers = result.data<int64_t>();
  parallel_for(attributes.length, kGrainElements, [&](int64_t begin, int64_t end) {
    for (int64_t run = std::upper_bound(ends, ends + count, begin) - ends; begin < end; ++run) {
      const int64_t stop = run < count ? std::clamp(ends[run], begin, end) : end;
      std::fill(numbers + begin, numbers + stop, run);
      begin = stop;
    }
  });
  result.commit();
}

const KernelRegistration<RunNumbersAttributes, run_numbers> kRunNumbers;
const KernelRegistration<SearchSortedAttributes, searchsorted> kSearchSorted;

}  // namespace
}  // namespace plait::cpu
