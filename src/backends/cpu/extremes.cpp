#include <algorithm>
#include <cmath>
#include <functional>

#include "backends/cpu/kernels.h"
#include "backends/cpu/lines.h"
#include "backends/cpu/staging.h"
#include "backends/cpu/threads.h"
#include "core/dispatch.h"
#include "ops/attributes/reduction.h"

namespace plait::cpu {
namespace {

template <typename T, typename NoBetter>
int64_t first_extreme(const T* row, int64_t length, NoBetter no_better) {
  int64_t position = 0;
  T best = row[0];
  for (int64_t i = 0; i < length; ++i) {
    if (no_better(row[i], best)) [[likely]] {
      continue;
    }
    if (std::isnan(row[i])) return i;
    position = i;
    best = row[i];
  }
  return position;
}

void extreme(const ExtremeAttributes& attributes, ViewSpan inputs, ViewSpan outputs) {
  const DType dtype = compute_dtype(inputs[0].dtype);
  const int64_t length = inputs[0].shape[attributes.dim];
  const StagedInput input(rows_along(inputs[0], attributes.dim), dtype);
  const StagedOutput values(outputs[0], dtype);
  const StagedOutput positions(outputs[1], DType::Int64);
  dispatch_compute(dtype, [&]<typename T>() {
    parallel_for(outputs[0].numel(), grain_for(4 * length), [&](int64_t begin, int64_t end) {
      const T* row = input.data<T>() + begin * length;
      T* value = values.data<T>();
      auto* position = positions.data<int64_t>();
      for (int64_t i = begin; i < end; ++i, row += length) {
        position[i] = attributes.largest ? first_extreme(row, length, std::less_equal<T>())
                                         : first_extreme(row, length, std::greater_equal<T>());
        value[i] = row[position[i]];
      }
    });
  });
  values.commit();
  positions.commit();
}

const KernelRegistration<ExtremeAttributes, extreme> kExtreme;

}  // namespace
}  // namespace plait::cpu
