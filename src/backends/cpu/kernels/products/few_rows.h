#pragma once

#include <cstdint>

#include "backends/cpu/kernels/products/gemm.h"

// A few rows times a matrix, as in a linear layer that decodes one token. Its time is that of
// reading the matrix, which packing or widening it would double.

namespace plait::cpu {

/// Whether `multiply_few_rows` is the fastest way to a product of these sizes.
bool are_few_rows(int64_t m, int64_t n, int64_t k, bool b_is_transposed);

/// For float32, with a `b` that is not packed. Gives the same bits with any number of threads.
void multiply_few_rows(const Gemm& problem);

}  // namespace plait::cpu
