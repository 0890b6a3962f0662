#include "backends/cpu/runtime/instruction_limit.h"

#include <hwy/targets.h>

#include "plait/runtime.h"

namespace plait::cpu {
namespace {

// Until Highway has chosen its target, each call of a loop asks the processor again, which a
// virtual machine takes long to answer. A kernel that keeps a loop's address would do so
// throughout.
[[maybe_unused]] const bool kHasChosen = !cpu_capability().empty();

}  // namespace

void limit_instructions(bool allows_avx2) {
  hwy::DisableTargets(HWY_AVX3_DL | HWY_AVX3 | (allows_avx2 ? 0 : HWY_AVX2));
}

}  // namespace plait::cpu
