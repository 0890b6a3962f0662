#include "ops/attributes/unscale.h"

#include <atomic>
#include <bit>

#include "backends/cpu/kernels/kernels.h"
#include "backends/cpu/runtime/threads.h"

namespace plait::cpu {
namespace {

void unscale(const UnscaleAttributes& attributes, ViewSpan /*inputs*/, ViewSpan outputs) {
  std::atomic<bool> all_finite = true;
  parallel_for(outputs[0].numel(), kGrainElements, [&](int64_t begin, int64_t end) {
    constexpr uint32_t kExponent = 0x7f800000;
    constexpr uint32_t kExponentStep = 0x00800000;
    float* values = outputs[0].data<float>();
    const float factor = attributes.factor;
    // Only the exponent of an infinity or a NaN carries into the top bit.
    uint32_t carries = 0;
    for (int64_t i = begin; i < end; ++i) {
      carries |= (std::bit_cast<uint32_t>(values[i]) & kExponent) + kExponentStep;
      values[i] *= factor;
    }
    if (carries >> 31 != 0) all_finite = false;
  });
  if (!all_finite) *outputs[1].data<bool>() = false;
}

const KernelRegistration<UnscaleAttributes, unscale> kUnscale;

}  // namespace
}  // namespace plait::cpu
