#pragma once

#include <cstdint>

#include "plait/tensor.h"

namespace plait {

/// The order that PyTorch gives on the CPU: a Fisher-Yates shuffle by n - 1 draws of the Mersenne
/// Twister, which starts from the low half of `seed` and first discards `skipped` draws.
Tensor twister_permutation(int64_t n, uint64_t seed, uint64_t skipped);

}  // namespace plait
