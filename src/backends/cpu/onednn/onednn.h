#pragma once

#include <string>

#include "backends/cpu/kernels/convolution/convolution.h"
#include "backends/cpu/kernels/products/gemm.h"

// All that plait asks of oneDNN, 2.6 or 3.x. These functions may be called from any thread.

namespace plait::cpu::onednn {

/// Of the library that is loaded, such as "2.6.3".
std::string library_version();

/// Whether the processor multiplies bfloat16 itself. Emulation is slower than float32.
bool has_bfloat16();
/// Whether it has AMX, whose bfloat16 products are many times as fast as vectors.
bool has_matrix_units();

/// The product in float32 by kernels that serve all shapes. It ignores `bias` and `accumulate`.
void sgemm(const Gemm& problem, bool add_to_c);

/// The product in float32 or bfloat16 by a kernel generated for its shape. It cannot accumulate.
void matmul(const Gemm& problem);

/// Solves a problem in float32 or bfloat16. Returns false, having written nothing, where oneDNN has
/// no optimized kernel: its reference ones are a thousand times slower.
bool convolve(const ConvolutionProblem& problem);

}  // namespace plait::cpu::onednn
