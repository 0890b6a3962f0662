// The float64 matrix product, which oneDNN lacks: blocks of both factors are packed into panels
// that stay in cache, and a tile of the result is summed in registers.

#include <algorithm>
#include <cstdint>

#include "backends/cpu/gemm.h"
#include "backends/cpu/staging.h"
#include "backends/cpu/threads.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/gemm_float64.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace plait::cpu::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;
using D = hn::ScalableTag<double>;
using V = hn::Vec<D>;

// A tile's twelve sums, two vectors of b and one of a fit the sixteen registers of AVX2.
constexpr int64_t kLanes = hn::MaxLanes(D());
constexpr int64_t kTileRows = 6;
constexpr int64_t kTileColumns = 2 * kLanes;
// The panels of one block take 450 KiB, to fit a second-level cache.
constexpr int64_t kBlockRows = 192;
constexpr int64_t kBlockColumns = 256;
constexpr int64_t kBlockDepth = 128;

/// Copies `count` lines of `depth` elements into panels that interleave `kWidth` lines each. Zeros
/// fill the last panel.
template <int64_t kWidth>
void pack(const double* source, int64_t count, int64_t line_stride, int64_t depth,
          int64_t depth_stride, double* HWY_RESTRICT panels) {
  for (int64_t first = 0; first < count; first += kWidth) {
    const int64_t width = std::min(kWidth, count - first);
    for (int64_t p = 0; p < depth; ++p, panels += kWidth) {
      const double* from = source + first * line_stride + p * depth_stride;
      if (width < kWidth) {
        for (int64_t i = 0; i < kWidth; ++i) panels[i] = i < width ? from[i * line_stride] : 0;
      } else if (line_stride == 1) {
        for (int64_t i = 0; i < kWidth; ++i) panels[i] = from[i];
      } else {
        for (int64_t i = 0; i < kWidth; ++i) panels[i] = from[i * line_stride];
      }
    }
  }
}

/// Adds the product of two panels to a whole tile.
HWY_INLINE void add_tile(const double* a, const double* b, int64_t depth, double* c,
                         int64_t c_stride) {
  const D d;
  V sums[kTileRows][2];
  for (auto& row : sums) row[0] = row[1] = hn::Zero(d);
  for (int64_t p = 0; p < depth; ++p, a += kTileRows, b += kTileColumns) {
    const V left = hn::LoadU(d, b);
    const V right = hn::LoadU(d, b + kLanes);
    for (int64_t i = 0; i < kTileRows; ++i) {
      const V factor = hn::Set(d, a[i]);
      sums[i][0] = hn::MulAdd(factor, left, sums[i][0]);
      sums[i][1] = hn::MulAdd(factor, right, sums[i][1]);
    }
  }
  for (int64_t i = 0; i < kTileRows; ++i, c += c_stride) {
    hn::StoreU(hn::Add(hn::LoadU(d, c), sums[i][0]), d, c);
    hn::StoreU(hn::Add(hn::LoadU(d, c + kLanes), sums[i][1]), d, c + kLanes);
  }
}

void add_block(const double* a, const double* b, int64_t rows, int64_t columns, int64_t depth,
               double* c, int64_t c_stride) {
  for (int64_t j = 0; j < columns; j += kTileColumns) {
    for (int64_t i = 0; i < rows; i += kTileRows) {
      double* tile = c + i * c_stride + j;
      if (i + kTileRows <= rows && j + kTileColumns <= columns) {
        add_tile(a + i * depth, b + j * depth, depth, tile, c_stride);
        continue;
      }
      double edge[kTileRows * kTileColumns] = {};
      add_tile(a + i * depth, b + j * depth, depth, edge, kTileColumns);
      for (int64_t y = 0; y < std::min(kTileRows, rows - i); ++y) {
        for (int64_t x = 0; x < std::min(kTileColumns, columns - j); ++x) {
          tile[y * c_stride + x] += edge[y * kTileColumns + x];
        }
      }
    }
  }
}

/// Computes the blocks [begin, end) of the result, which are numbered row by row.
void add_blocks(const Gemm& problem, int64_t begin, int64_t end) {
  const GemmFactor& a = problem.a;
  const GemmFactor& b = problem.b;
  const int64_t most_depth = std::min(problem.k, kBlockDepth);
  const int64_t b_size = std::min(problem.n + kTileColumns, kBlockColumns) * most_depth;
  const int64_t a_size = std::min(problem.m + kTileRows, kBlockRows) * most_depth;
  const Scratch panels((b_size + a_size) * itemsize(DType::Float64));
  auto* b_panels = panels.data<double>();
  double* a_panels = b_panels + b_size;

  const int64_t blocks_across = ceil_div(problem.n, kBlockColumns);
  for (int64_t block = begin; block < end; ++block) {
    const int64_t i = block / blocks_across * kBlockRows;
    const int64_t j = block % blocks_across * kBlockColumns;
    const int64_t rows = std::min(kBlockRows, problem.m - i);
    const int64_t columns = std::min(kBlockColumns, problem.n - j);
    for (int64_t p = 0; p < problem.k; p += kBlockDepth) {
      const int64_t depth = std::min(kBlockDepth, problem.k - p);
      pack<kTileRows>(
          static_cast<const double*>(a.data) + i * a.row_stride() + p * a.column_stride(), rows,
          a.row_stride(), depth, a.column_stride(), a_panels);
      pack<kTileColumns>(
          static_cast<const double*>(b.data) + p * b.row_stride() + j * b.column_stride(), columns,
          b.column_stride(), depth, b.row_stride(), b_panels);
      add_block(a_panels, b_panels, rows, columns, depth,
                static_cast<double*>(problem.c) + i * problem.c_stride + j, problem.c_stride);
    }
  }
}

/// For results so small that a tile would be mostly padding.
void add_inner_products(const Gemm& problem) {
  for (int64_t i = 0; i < problem.m; ++i) {
    const double* row = static_cast<const double*>(problem.a.data) + i * problem.a.row_stride();
    for (int64_t j = 0; j < problem.n; ++j) {
      const double* column =
          static_cast<const double*>(problem.b.data) + j * problem.b.column_stride();
      for (int64_t first = 0; first < problem.k; first += kBlockDepth) {
        double sum = 0;
        for (int64_t p = first; p < std::min(first + kBlockDepth, problem.k); ++p) {
          sum += row[p * problem.a.column_stride()] * column[p * problem.b.row_stride()];
        }
        static_cast<double*>(problem.c)[i * problem.c_stride + j] += sum;
      }
    }
  }
}

void add_product(const Gemm& problem) {
  if (problem.m * problem.n <= kTileRows + kTileColumns) {
    add_inner_products(problem);
    return;
  }
  const int64_t blocks = ceil_div(problem.m, kBlockRows) * ceil_div(problem.n, kBlockColumns);
  parallel_for(blocks,
               grain_for_multiplications(problem.multiplications() / static_cast<double>(blocks)),
               [&](int64_t begin, int64_t end) { add_blocks(problem, begin, end); });
}

}  // namespace
}  // namespace plait::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace plait::cpu {

HWY_EXPORT(add_product);

void add_product_float64(const Gemm& problem) { HWY_DYNAMIC_DISPATCH(add_product)(problem); }

}  // namespace plait::cpu
#endif
