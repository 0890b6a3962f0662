// plait's own matrix product. `b` is packed into panels that stay in the first-level cache, `a` is
// read where it lies, and each tile of the result is summed in registers. Every sum has one order,
// whatever the thread count.

#include "backends/cpu/kernels/products/gemm_tiles.h"

#include <algorithm>
#include <cstdint>
#include <cstring>

#include "backends/cpu/kernels/staging.h"
#include "backends/cpu/programs/epilogue.h"
#include "backends/cpu/runtime/threads.h"
#include "backends/cpu/simd/typed_dispatch.h"
#include "core/dispatch.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/kernels/products/gemm_tiles.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "backends/cpu/simd/transpose-inl.h"

HWY_BEFORE_NAMESPACE();
namespace plait::cpu::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

// A tile's twelve sums, two vectors of b and one of a fit the sixteen registers of AVX2. With the
// 32 of AVX-512, a tile takes two panels.
constexpr bool kIsAvx512 = HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3;
constexpr int64_t kTileRows = 6;
template <typename T>
constexpr auto kLanes = static_cast<int64_t>(hn::MaxLanes(hn::ScalableTag<T>()));
template <typename T>
constexpr int64_t kPanelColumns = 2 * kLanes<T>;

// A block of b takes 256 KiB, to fit a second-level cache.
template <typename T>
constexpr int64_t kBlockDepth = 1024 / sizeof(T);
constexpr int64_t kBlockColumns = 256;

/// Copies (depth, columns) elements of `b` from (row, column) on into panels of kPanelColumns
/// columns each. Zeros fill the last.
template <typename T>
void pack_panels(const GemmFactor& b, int64_t row, int64_t column, int64_t depth, int64_t columns,
                 T* HWY_RESTRICT panels) {
  constexpr int64_t kWidth = kPanelColumns<T>;
  const hn::ScalableTag<T> d;
  const T* from = static_cast<const T*>(b.data) + row * b.row_stride() + column * b.column_stride();
  const int64_t whole = columns / kWidth * kWidth;
  if (whole < columns) std::fill_n(panels + whole * depth, kWidth * depth, T{0});
  if (b.transposed) {
    for (int64_t j = 0; j < columns; j += kWidth) {
      transpose(from + j * b.stride, b.stride, std::min(kWidth, columns - j), depth,
                panels + j * depth, kWidth);
    }
    return;
  }
  // A few rows at a time, so that reads go along memory and writes fill whole cache lines.
  constexpr int64_t kRowsAtOnce = 4;
  for (int64_t first = 0; first < depth; first += kRowsAtOnce) {
    const int64_t last = std::min(depth, first + kRowsAtOnce);
    for (int64_t j = 0; j < whole; j += kWidth) {
      for (int64_t p = first; p < last; ++p) {
        T* to = panels + j * depth + p * kWidth;
        __builtin_prefetch(from + (p + kRowsAtOnce) * b.stride + j);
        hn::StoreU(hn::LoadU(d, from + p * b.stride + j), d, to);
        hn::StoreU(hn::LoadU(d, from + p * b.stride + j + kLanes<T>), d, to + kLanes<T>);
      }
    }
  }
  for (int64_t p = 0; whole < columns && p < depth; ++p) {
    std::copy_n(from + p * b.stride + whole, columns - whole, panels + whole * depth + p * kWidth);
  }
}

/// Copies `rows` rows of a transposed `a` into strips that interleave kTileRows rows each.
template <typename T>
void pack_strips(const T* from, int64_t stride, int64_t rows, int64_t depth,
                 T* HWY_RESTRICT strips) {
  constexpr int64_t kRowsAhead = 4;
  const int64_t whole = rows / kTileRows * kTileRows;
  for (int64_t p = 0; p < depth; ++p, from += stride) {
    for (int64_t i = 0; i < whole; i += kTileRows) {
      __builtin_prefetch(from + kRowsAhead * stride + i);
      std::memcpy(strips + i * depth + p * kTileRows, from + i, kTileRows * sizeof(T));
    }
    std::copy(from + whole, from + rows, strips + whole * depth + p * kTileRows);
  }
}

/// Some rows of `a` against the panels of a block of `b`.
template <typename T>
struct Strip {
  const T* a;
  int64_t row_stride;
  int64_t depth_stride;
  const T* panels;
  int64_t panel_stride;
  int64_t depth;
  int64_t columns;
  T* c;
  int64_t c_stride;
  /// What the products are added to: `c`, the bias with a stride of 0, or null.
  const T* start;
  int64_t start_stride;
};

/// The tile of `kPanels` panels that starts at column `j`. Only a single panel may be partial.
template <int64_t kRows, int64_t kPanels, typename T>
HWY_INLINE void multiply_tile(const Strip<T>& strip, int64_t j) {
  constexpr int64_t kWidth = kPanelColumns<T>;
  constexpr int64_t kVectors = 2 * kPanels;
  constexpr int64_t kLineElements = 64 / sizeof(T);
  const hn::ScalableTag<T> d;
  const int64_t row_stride = strip.row_stride;
  const int64_t depth_stride = strip.depth_stride;
  const int64_t panel_stride = strip.panel_stride;
  hn::Vec<decltype(d)> sums[kRows][kVectors];
#pragma GCC unroll 6
  for (int64_t i = 0; i < kRows; ++i) {
#pragma GCC unroll 4
    for (int64_t v = 0; v < kVectors; ++v) sums[i][v] = hn::Zero(d);
#pragma GCC unroll 4
    for (int64_t x = 0; x < kPanels * kWidth; x += kLineElements) {
      __builtin_prefetch(strip.c + i * strip.c_stride + j + x + kLineElements - 1);
      // The rows of the next strip, a little with each tile.
      __builtin_prefetch(strip.a + (kRows + i) * row_stride + j + x);
    }
  }
  const T* a = strip.a;
  const T* b = strip.panels + j / kWidth * panel_stride;
#pragma GCC unroll 4
  for (int64_t p = strip.depth; p > 0; --p, a += depth_stride, b += kWidth) {
    hn::Vec<decltype(d)> row[kVectors];
#pragma GCC unroll 4
    for (int64_t v = 0; v < kVectors; ++v) {
      row[v] = hn::LoadU(d, b + v / 2 * panel_stride + v % 2 * kLanes<T>);
    }
#pragma GCC unroll 6
    for (int64_t i = 0; i < kRows; ++i) {
      const auto factor = hn::Set(d, a[i * row_stride]);
#pragma GCC unroll 4
      for (int64_t v = 0; v < kVectors; ++v) sums[i][v] = hn::MulAdd(factor, row[v], sums[i][v]);
    }
  }

  T edge[kRows * kWidth];
  const bool is_whole = kPanels > 1 || j + kWidth <= strip.columns;
  T* to = is_whole ? strip.c + j : edge;
  const int64_t to_stride = is_whole ? strip.c_stride : kWidth;
  const T* start = strip.start == nullptr ? nullptr : strip.start + j;
  const int64_t start_stride = strip.start_stride;
#pragma GCC unroll 6
  for (int64_t i = 0; i < kRows; ++i) {
#pragma GCC unroll 4
    for (int64_t v = 0; v < kVectors; ++v) {
      if (is_whole && start != nullptr) {
        sums[i][v] = hn::Add(sums[i][v], hn::LoadU(d, start + i * start_stride + v * kLanes<T>));
      }
      hn::StoreU(sums[i][v], d, to + i * to_stride + v * kLanes<T>);
    }
  }
  for (int64_t i = 0; !is_whole && i < kRows; ++i) {
    for (int64_t x = 0; x < strip.columns - j; ++x) {
      const T sum = edge[i * kWidth + x];
      strip.c[i * strip.c_stride + j + x] =
          start == nullptr ? sum : sum + start[i * start_stride + x];
    }
  }
}

template <int64_t kRows, typename T>
HWY_NOINLINE void multiply_strip(const Strip<T>& strip) {
  int64_t j = 0;
  if constexpr (kIsAvx512) {
    for (; j + 2 * kPanelColumns<T> <= strip.columns; j += 2 * kPanelColumns<T>) {
      multiply_tile<kRows, 2>(strip, j);
    }
  }
  for (; j < strip.columns; j += kPanelColumns<T>) multiply_tile<kRows, 1>(strip, j);
}

/// Computes rows [first_row, last_row) and columns [first_column, last_column) of the result.
template <typename T>
void multiply_part(const Gemm& problem, const Epilogue* epilogue, int64_t first_row,
                   int64_t last_row, int64_t first_column, int64_t last_column) {
  constexpr int64_t kWidth = kPanelColumns<T>;
  constexpr void (*kStrips[])(const Strip<T>&) = {multiply_strip<1, T>, multiply_strip<2, T>,
                                                  multiply_strip<3, T>, multiply_strip<4, T>,
                                                  multiply_strip<5, T>, multiply_strip<6, T>};
  const GemmFactor& a = problem.a;
  const GemmFactor& b = problem.b;
  const int64_t block_depth = ceil_div(problem.k, ceil_div(problem.k, kBlockDepth<T>));
  const int64_t block_columns = std::min(kBlockColumns, last_column - first_column + kWidth);
  const int64_t size = b.is_packed ? 0 : block_depth * block_columns;
  // The columns of a transposed `a` may be far apart. Copied, they share few cache lines.
  constexpr int64_t kCopiedRows = 16 * kTileRows;
  const bool copies_a = a.transposed && last_column - first_column > 4 * kWidth;
  const Scratch scratch((size + (copies_a ? kCopiedRows * block_depth : 0)) * sizeof(T));
  T* panels = scratch.data<T>();
  T* copied = panels + size;

  for (int64_t j = first_column; j < last_column; j += kBlockColumns) {
    for (int64_t p = 0; p < problem.k; p += block_depth) {
      Strip<T> strip{};
      strip.depth = std::min(block_depth, problem.k - p);
      strip.columns = std::min(kBlockColumns, last_column - j);
      strip.c_stride = problem.c_stride;
      if (b.is_packed) {
        strip.panels = static_cast<const T*>(b.data) + j * problem.k + p * kWidth;
        strip.panel_stride = problem.k * kWidth;
      } else {
        pack_panels(b, p, j, strip.depth, strip.columns, panels);
        strip.panels = panels;
        strip.panel_stride = strip.depth * kWidth;
      }
      int64_t finished = first_row;
      for (int64_t i = first_row; i < last_row; i += kTileRows) {
        strip.a = static_cast<const T*>(a.data) + i * a.row_stride() + p * a.column_stride();
        strip.row_stride = a.row_stride();
        strip.depth_stride = a.column_stride();
        if (copies_a) {
          const int64_t place = (i - first_row) % kCopiedRows;
          if (place == 0) {
            pack_strips(strip.a, a.stride, std::min(kCopiedRows, last_row - i), strip.depth,
                        copied);
          }
          strip.a = copied + place * strip.depth;
          strip.depth_stride = kTileRows;
        }
        strip.c = static_cast<T*>(problem.c) + i * problem.c_stride + j;
        if (p > 0 || problem.accumulate) {
          strip.start = strip.c;
          strip.start_stride = problem.c_stride;
        } else if (problem.bias != nullptr) {
          strip.start = static_cast<const T*>(problem.bias) + j;
        }
        const int64_t end = std::min(i + kTileRows, last_row);
        kStrips[end - i - 1](strip);
        if (epilogue != nullptr && p + strip.depth == problem.k &&
            (end == last_row || (end - finished) * strip.columns >= Epilogue::kPartElements)) {
          epilogue->run(finished, j, {end - finished, strip.columns});
          finished = end;
        }
      }
    }
  }
}

/// Threads share the longer side, which leaves each the least to read.
template <typename T>
void multiply_tiles(const Gemm& problem) {
  const Epilogue* epilogue =
      problem.epilogue == nullptr ? nullptr : problem.epilogue->claim(problem.c, problem.n);
  const bool by_rows = problem.m > problem.n;
  const int64_t unit = by_rows ? kTileRows : kPanelColumns<T>;
  const int64_t length = by_rows ? problem.m : problem.n;
  const int64_t units = ceil_div(length, unit);
  const double work = problem.multiplications() / static_cast<double>(units);
  parallel_for(units, grain_for_multiplications(work), [&](int64_t begin, int64_t end) {
    const int64_t last = std::min(length, end * unit);
    if (by_rows) {
      multiply_part<T>(problem, epilogue, begin * unit, last, 0, problem.n);
    } else {
      multiply_part<T>(problem, epilogue, 0, problem.m, begin * unit, last);
    }
  });
}

template <typename T>
Scratch pack_whole(const GemmFactor& b, int64_t k, int64_t n) {
  constexpr int64_t kWidth = kPanelColumns<T>;
  Scratch panels(ceil_div(n, kWidth) * kWidth * k * sizeof(T));
  parallel_for(ceil_div(n, kWidth), grain_for(kWidth * k), [&](int64_t begin, int64_t end) {
    const int64_t j = begin * kWidth;
    pack_panels(b, 0, j, k, std::min(n, end * kWidth) - j, panels.data<T>() + j * k);
  });
  return panels;
}

bool beats_onednn(const Gemm& problem, bool against_sgemm) {
  if (kIsAvx512 && against_sgemm && std::min(problem.m, problem.n) >= 64) return true;
  // oneDNN also packs `a`, which pays a few percent once every side is long.
  constexpr int64_t kLongSide = 512;
  if (!problem.a.transposed && std::min({problem.m, problem.n, problem.k}) >= kLongSide) {
    return false;
  }
  // Thinner products waste lanes, or do not repay the packing of `b`.
  if (kIsAvx512) return !problem.a.transposed && problem.m >= 192 && problem.n >= 64;
  return HWY_TARGET == HWY_AVX2 && std::min(problem.m, problem.n) >= 16;
}

PLAIT_INSTANTIATE_FLOATS(multiply_tiles)
PLAIT_INSTANTIATE_FLOATS(pack_whole)

}  // namespace
}  // namespace plait::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace plait::cpu {
namespace {

HWY_EXPORT(beats_onednn);
PLAIT_EXPORT_FLOATS(multiply_tiles)
PLAIT_EXPORT_FLOATS(pack_whole)

}  // namespace

void gemm_in_tiles(const Gemm& problem) {
  dispatch_float(problem.dtype, [&]<typename T>() { dispatched_multiply_tiles<T>()(problem); });
}

bool tiles_are_fastest(const Gemm& problem, bool against_sgemm) {
  return HWY_DYNAMIC_DISPATCH(beats_onednn)(problem, against_sgemm);
}

PackedFactor::PackedFactor(GemmFactor b, DType dtype, int64_t k, int64_t n, bool is_reused)
    : factor_(b) {
  if (!is_reused) return;
  dispatch_float(dtype, [&]<typename T>() { panels_ = dispatched_pack_whole<T>()(b, k, n); });
  factor_ = {.data = panels_.data(), .is_packed = true};
}

}  // namespace plait::cpu
#endif
