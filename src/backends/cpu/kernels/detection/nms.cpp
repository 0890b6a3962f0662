// Each box is compared with a vector of earlier survivors at a time, until one suppresses it.

#include "ops/attributes/nms.h"

#include <cmath>
#include <limits>
#include <vector>

#include "backends/cpu/kernels/kernels.h"
#include "backends/cpu/kernels/staging.h"
#include "backends/cpu/runtime/threads.h"
#include "backends/cpu/simd/typed_dispatch.h"
#include "core/dispatch.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/kernels/detection/nms.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace plait::cpu::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

template <typename T>
void suppress(const T* boxes, int64_t count, T threshold, bool* survives) {
  constexpr hn::ScalableTag<T> kTag;
  const auto lanes = static_cast<int64_t>(hn::Lanes(kTag));
  // Five rows: the survivors' coordinates and areas. The NaN beyond them suppresses nothing.
  const int64_t stride = count + lanes;
  std::vector<T> rows(static_cast<size_t>(5 * stride), std::numeric_limits<T>::quiet_NaN());
  T* const kept = rows.data();
  int64_t kept_count = 0;
  for (int64_t i = 0; i < count; ++i) {
    const T* box = boxes + 4 * i;
    const T area = (box[2] - box[0]) * (box[3] - box[1]);
    const auto shared_along = [&](int64_t axis, int64_t k) HWY_ATTR {
      const auto start = hn::LoadU(kTag, kept + axis * stride + k);
      const auto end = hn::LoadU(kTag, kept + (axis + 2) * stride + k);
      return hn::Max(hn::Zero(kTag), hn::Sub(hn::Min(end, hn::Set(kTag, box[axis + 2])),
                                             hn::Max(start, hn::Set(kTag, box[axis]))));
    };
    bool is_free = true;
    for (int64_t k = 0; k < kept_count && is_free; k += lanes) {
      const auto shared = hn::Mul(shared_along(0, k), shared_along(1, k));
      const auto both = hn::Add(hn::LoadU(kTag, kept + 4 * stride + k), hn::Set(kTag, area));
      const auto iou = hn::Div(shared, hn::Sub(both, shared));
      is_free = hn::AllFalse(kTag, hn::Gt(iou, hn::Set(kTag, threshold)));
    }
    survives[i] = is_free;
    if (!is_free) continue;
    for (int64_t row = 0; row < 4; ++row) kept[row * stride + kept_count] = box[row];
    kept[4 * stride + kept_count++] = area;
  }
}
PLAIT_INSTANTIATE_FLOATS(suppress)

}  // namespace
}  // namespace plait::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace plait::cpu {

PLAIT_EXPORT_FLOATS(suppress)

namespace {

/// So that comparing with it in T gives what comparing in double would.
template <typename T>
T rounded_down(double value) {
  const auto nearest = static_cast<T>(value);
  return nearest > value ? std::nextafter(nearest, -std::numeric_limits<T>::infinity()) : nearest;
}

/// Where each run of equal groups starts, and then `count`. Without groups there is one run.
std::vector<int64_t> run_limits(const int64_t* groups, int64_t count) {
  std::vector<int64_t> limits{0};
  for (int64_t i = 1; groups != nullptr && i < count; ++i) {
    if (groups[i] != groups[i - 1]) limits.push_back(i);
  }
  limits.push_back(count);
  return limits;
}

void nms(const NmsAttributes& attributes, ViewSpan inputs, ViewSpan outputs) {
  const DType dtype = inputs[0].dtype;
  const StagedInput boxes(inputs[0], dtype);
  const StagedInput groups(inputs[1], DType::Int64);
  const StagedOutput survives(outputs[0], DType::Bool);
  const int64_t count = outputs[0].numel();
  const std::vector<int64_t> limits = run_limits(groups.data<int64_t>(), count);
  const int64_t runs = std::ssize(limits) - 1;
  dispatch_float(dtype, [&]<typename T>() {
    const T threshold = rounded_down<T>(attributes.iou_threshold);
    parallel_for(runs, grain_for(count / runs * 32), [&](int64_t begin, int64_t end) {
      for (auto run = static_cast<size_t>(begin); run < static_cast<size_t>(end); ++run) {
        const int64_t first = limits[run];
        dispatched_suppress<T>()(boxes.data<T>() + 4 * first, limits[run + 1] - first, threshold,
                                 survives.data<bool>() + first);
      }
    });
  });
  survives.commit();
}

const KernelRegistration<NmsAttributes, nms> kNms;

}  // namespace
}  // namespace plait::cpu
#endif
