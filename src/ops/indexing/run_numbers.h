#pragma once

#include <cstdint>

#include "plait/tensor.h"

namespace plait {

/// For each position below `length`, how many of `ends`, which ascend within [0, length], are at or
/// before it. So it is the number of its run, if they are the ends of consecutive runs.
Tensor run_numbers(const Tensor& ends, int64_t length);

}  // namespace plait
