#include <algorithm>

#include "backends/cpu/kernels/kernels.h"
#include "backends/cpu/kernels/staging.h"
#include "backends/cpu/runtime/threads.h"
#include "core/dispatch.h"
#include "ops/attributes/creation.h"

namespace plait::cpu {
namespace {

void arange(const ArangeAttributes& attributes, ViewSpan /*inputs*/, ViewSpan outputs) {
  const DType dtype = compute_dtype(outputs[0].dtype);
  const StagedOutput output(outputs[0], dtype);
  dispatch_compute(dtype, [&]<typename T>() {
    using Number = std::conditional_t<std::is_integral_v<T>, int64_t, double>;
    using Wide = std::conditional_t<std::is_integral_v<T>, uint64_t, double>;  // wraps around
    const auto start = static_cast<Wide>(attributes.start.as<Number>());
    const auto step = static_cast<Wide>(attributes.step.as<Number>());
    T* values = output.data<T>();
    parallel_for(outputs[0].numel(), kGrainElements, [=](int64_t begin, int64_t end) {
      if constexpr (std::is_integral_v<T>) {
        for (int64_t i = begin; i < end; ++i) values[i] = static_cast<T>(start + i * step);
      } else {
        // Every processor's vectors can make doubles of int32, but few of int64.
        for (int64_t first = begin; first < end; first += kGrainElements) {
          const auto count = static_cast<int32_t>(std::min(kGrainElements, end - first));
          for (int32_t i = 0; i < count; ++i) {
            values[first + i] = static_cast<T>(start + (static_cast<double>(first) + i) * step);
          }
        }
      }
    });
  });
  output.commit();
}

const KernelRegistration<ArangeAttributes, arange> kArange;

}  // namespace
}  // namespace plait::cpu
