#pragma once

#include "backends/cpu/kernels/products/gemm.h"

namespace plait::cpu {

/// Whether this is one contiguous float32 or float64 vector times another, with nothing added.
bool is_dot_product(const Gemm& problem);

/// Gives the same bits with any number of threads.
void dot_product(const Gemm& problem);

/// Whether this is a few float32 rows times a transposed matrix, as in a linear layer at batch size
/// 1. Its time is that of reading the matrix, so packing that would double it.
bool is_few_dot_products(const Gemm& problem);
void few_dot_products(const Gemm& problem);
/// How many of them advance together.
inline constexpr int64_t kColumnsAtOnce = 4;

}  // namespace plait::cpu
