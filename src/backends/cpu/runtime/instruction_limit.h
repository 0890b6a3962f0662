#pragma once

namespace plait::cpu {

/// For tests of the narrower paths: keeps plait's own loops from AVX-512, and perhaps from AVX2
/// too. No op may have run yet.
void limit_instructions(bool allows_avx2);

}  // namespace plait::cpu
