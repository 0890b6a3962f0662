#include "backends/cpu/runtime/instruction_limit.h"

#include <hwy/targets.h>

namespace plait::cpu {

void limit_instructions(bool allows_avx2) {
  hwy::DisableTargets(HWY_AVX3_DL | HWY_AVX3 | (allows_avx2 ? 0 : HWY_AVX2));
}

}  // namespace plait::cpu
