#include "backends/cpu/kernels/products/gemm.h"

#include <algorithm>
#include <cstddef>
#include <cstring>

#include "backends/cpu/kernels/products/dot.h"
#include "backends/cpu/kernels/products/few_rows.h"
#include "backends/cpu/kernels/products/gemm_tiles.h"
#include "backends/cpu/onednn/onednn.h"
#include "backends/cpu/runtime/threads.h"
#include "core/dispatch.h"

namespace plait::cpu {
namespace {

void start_all_sums(const Gemm& problem) {
  if (problem.accumulate) return;
  parallel_for(problem.m, grain_for(problem.n / 4),
               [&](int64_t begin, int64_t end) { start_sums(problem, begin, end, 0, problem.n); });
}

/// Computes unsigned, so that overflow wraps around.
void add_product_int64(const Gemm& problem) {
  // A square of `b` with this side stays in the first-level cache while the rows pass over it.
  constexpr int64_t kSide = 64;
  const auto* a = static_cast<const uint64_t*>(problem.a.data);
  const auto* b = static_cast<const uint64_t*>(problem.b.data);
  const int64_t step = problem.b.column_stride();
  parallel_for(problem.m, grain_for(problem.n * problem.k), [&](int64_t begin, int64_t end) {
    for (int64_t j0 = 0; j0 < problem.n; j0 += kSide) {
      const int64_t columns = std::min(kSide, problem.n - j0);
      for (int64_t p0 = 0; p0 < problem.k; p0 += kSide) {
        for (int64_t i = begin; i < end; ++i) {
          uint64_t* sums = static_cast<uint64_t*>(problem.c) + i * problem.c_stride + j0;
          for (int64_t p = p0; p < std::min(p0 + kSide, problem.k); ++p) {
            const uint64_t factor = a[i * problem.a.row_stride() + p * problem.a.column_stride()];
            const uint64_t* row = b + p * problem.b.row_stride() + j0 * step;
            for (int64_t j = 0; j < columns; ++j) sums[j] += factor * row[j * step];
          }
        }
      }
    }
  });
}

bool has_gaps(const Gemm& problem) {
  return problem.a.stride != (problem.a.transposed ? problem.m : problem.k) ||
         problem.b.stride != (problem.b.transposed ? problem.k : problem.n) ||
         problem.c_stride != problem.n;
}

/// oneDNN's matmul generates code for each shape, which takes some 0.3 ms once, and is then up to
/// five times as fast as its sgemm. That does not hold for vectors, tiny products or gaps.
bool suits_sgemm(const Gemm& problem) {
  constexpr double kTinyMultiplications = 1 << 14;
  return problem.m == 1 || problem.n == 1 || problem.multiplications() <= kTinyMultiplications ||
         problem.accumulate || has_gaps(problem);
}

}  // namespace

DType gemm_dtype(DType dtype) {
  if (dtype == DType::BFloat16 && onednn::has_bfloat16()) return dtype;
  return is_floating_point(dtype) ? compute_dtype(dtype) : DType::Int64;
}

void start_sums(const Gemm& problem, int64_t first_row, int64_t last_row, int64_t first_column,
                int64_t last_column) {
  const int64_t size = itemsize(problem.dtype);
  const auto bytes = static_cast<size_t>((last_column - first_column) * size);
  for (int64_t i = first_row; i < last_row && !problem.accumulate; ++i) {
    void* row = static_cast<std::byte*>(problem.c) + (i * problem.c_stride + first_column) * size;
    if (problem.bias != nullptr) {
      std::memcpy(row, static_cast<const std::byte*>(problem.bias) + first_column * size, bytes);
    } else {
      std::memset(row, 0, bytes);
    }
  }
}

void gemm(const Gemm& problem) {
  if (is_dot_product(problem)) {
    dot_product(problem);
  } else if (problem.dtype == DType::Float32 && !problem.b.is_packed &&
             are_few_rows(problem.m, problem.n, problem.k, problem.b.transposed)) {
    multiply_few_rows(problem);
  } else if (problem.dtype == DType::Float64 || problem.b.is_packed ||
             (problem.dtype != DType::Int64 && tiles_are_fastest(problem, suits_sgemm(problem)))) {
    gemm_in_tiles(problem);
  } else if (problem.dtype == DType::Int64) {
    start_all_sums(problem);
    add_product_int64(problem);
  } else if (problem.dtype == DType::Float32 && suits_sgemm(problem)) {
    if (problem.bias != nullptr) start_all_sums(problem);
    onednn::sgemm(problem, problem.accumulate || problem.bias != nullptr);
  } else {
    onednn::matmul(problem);
  }
}

}  // namespace plait::cpu
