#pragma once

#include <cstdint>
#include <memory>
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

struct Plan;

/// How oneDNN does a convolution.
struct ConvolutionPlan {
  std::shared_ptr<const Plan> primitives{};
  int threads = 1;
  /// Whether a data gradient runs as the forward pass of the mirrored kernel.
  bool is_mirrored = false;
  /// The zeros that are written out before and after each row that the kernel reads.
  int64_t before = 0;
  int64_t after = 0;

  explicit operator bool() const { return primitives != nullptr; }
};

/// For float32 or bfloat16. The plan is false where oneDNN has no optimized kernel: its reference
/// ones are a thousand times slower.
ConvolutionPlan plan_convolution(const ConvolutionProblem& problem);
void convolve(const ConvolutionProblem& problem, const ConvolutionPlan& plan);

}  // namespace plait::cpu::onednn
