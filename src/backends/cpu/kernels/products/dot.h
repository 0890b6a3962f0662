#pragma once

#include "backends/cpu/kernels/products/gemm.h"

namespace plait::cpu {

/// Whether this is one contiguous float32 or float64 vector times another, with nothing added.
bool is_dot_product(const Gemm& problem);

/// Gives the same bits with any number of threads.
void dot_product(const Gemm& problem);

}  // namespace plait::cpu
