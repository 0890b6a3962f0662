#include "ops/attributes/search.h"

#include <algorithm>
#include <array>

#include "backends/cpu/kernels.h"
#include "backends/cpu/staging.h"
#include "backends/cpu/threads.h"
#include "core/dispatch.h"

namespace plait::cpu {
namespace {

/// Bisects for several values in step and without branches, so that their cache misses overlap.
template <typename T, bool kRight>
void search(const T* sorted, int64_t length, const T* values, int64_t count, int64_t* places) {
  constexpr int64_t kBatch = 16;
  const auto precedes = [](T element, T value) {
    return kRight ? element <= value : element < value;
  };
  for (int64_t first = 0; first < count; first += kBatch) {
    const int64_t size = std::min(kBatch, count - first);
    const T* batch = values + first;
    std::array<int64_t, kBatch> low{};
    for (int64_t left = length; left > 1; left -= left / 2) {
      const int64_t half = left / 2;
      for (int64_t i = 0; i < size; ++i) {
        low[i] += half & -int64_t{precedes(sorted[low[i] + half - 1], batch[i])};
      }
    }
    for (int64_t i = 0; i < size; ++i) {
      const bool is_nan = batch[i] != batch[i];  // NOLINT(misc-redundant-expression)
      places[first + i] = is_nan ? length : low[i] + (precedes(sorted[low[i]], batch[i]) ? 1 : 0);
    }
  }
}

void searchsorted(const SearchSortedAttributes& attributes, ViewSpan inputs, ViewSpan outputs) {
  const int64_t length = inputs[0].shape.back();
  if (length == 0) return fill(outputs[0], 0);
  const DType dtype = compute_dtype(inputs[0].dtype);
  const StagedInput sorted(inputs[0], dtype);
  const StagedInput values(inputs[1], dtype);
  const StagedOutput places(outputs[0], DType::Int64);
  const int64_t total = outputs[0].numel();
  const int64_t width = total / (inputs[0].numel() / length);
  dispatch_compute(dtype, [&]<typename T>() {
    const auto run = attributes.right ? search<T, true> : search<T, false>;
    parallel_for(total, grain_for(16), [&](int64_t begin, int64_t end) {
      for (int64_t row = begin / width; begin < end; ++row) {
        const int64_t stop = std::min(end, (row + 1) * width);
        run(sorted.data<T>() + row * length, length, values.data<T>() + begin, stop - begin,
            places.data<int64_t>() + begin);
        begin = stop;
      }
    });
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
