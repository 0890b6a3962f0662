#include "backends/cpu/kernels/products/few_rows.h"

#include <algorithm>
#include <array>
#include <functional>
#include <utility>

#include "backends/cpu/kernels/staging.h"
#include "backends/cpu/runtime/read_ahead.h"
#include "backends/cpu/runtime/threads.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/kernels/products/few_rows.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "backends/cpu/simd/for_each_vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace plait::cpu::HWY_NAMESPACE {
namespace {

constexpr hn::ScalableTag<float> kFull;
constexpr auto kLanes = static_cast<int64_t>(hn::MaxLanes(kFull));
/// A tile has this many vectors of sums for each row, and they stay in registers.
constexpr int64_t kVectors = 4;
constexpr int64_t kTileRows = HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_SCALAR ? 2 : 4;
/// The rows of `b` that are read side by side, if it lies by rows.
constexpr int64_t kDepth = 16;
constexpr int kSecondLevel = 2;

template <typename Stored>
constexpr int64_t kLineElements = 64 / sizeof(Stored);

/// Adds the dot products of `kRows` rows with up to kVectors columns, which lie along memory.
template <int64_t kRows, typename Stored>
HWY_NOINLINE void add_dot_products(const Gemm& problem, int64_t row, int64_t column,
                                   int64_t columns) {
  const int64_t a_stride = problem.a.stride;
  const int64_t b_stride = problem.b.stride;
  const float* a = static_cast<const float*>(problem.a.data) + row * a_stride;
  const Stored* lines[kVectors];
  for (int64_t j = 0; j < kVectors; ++j) {
    lines[j] =
        static_cast<const Stored*>(problem.b.data) + (column + std::min(j, columns - 1)) * b_stride;
  }
  const int64_t steps = problem.k / kLanes;
  // Each pass over these columns asks for its share of the next ones, in the order of memory.
  const int64_t pace = kVectors * kLanes / ceil_div(problem.m, kTileRows);
  const Stored* ahead = lines[0] + kVectors * b_stride + row / kTileRows * pace * steps;
  hn::Vec<decltype(kFull)> sums[kRows][kVectors];
  for (auto& of_row : sums) std::fill_n(of_row, kVectors, hn::Zero(kFull));
  for (int64_t p = 0; p < steps * kLanes; p += kLanes, ahead += pace) {
#pragma GCC unroll 4
    for (int64_t j = 0; j < kVectors; ++j) {
      if (j * kLanes % kLineElements<Stored> == 0) {
        __builtin_prefetch(ahead + j * kLanes, 0, kSecondLevel);
      }
      const auto line = load_widened(kFull, lines[j] + p);
#pragma GCC unroll 4
      for (int64_t i = 0; i < kRows; ++i) {
        sums[i][j] = hn::MulAdd(hn::LoadU(kFull, a + i * a_stride + p), line, sums[i][j]);
      }
    }
  }
  float totals[kRows * kVectors];
#pragma GCC unroll 16
  for (int64_t x = 0; x < kRows * kVectors; ++x) {
    totals[x] = hn::GetLane(hn::SumOfLanes(kFull, sums[x / kVectors][x % kVectors]));
  }
  float* c = static_cast<float*>(problem.c) + row * problem.c_stride + column;
#pragma GCC unroll 1
  for (int64_t i = 0; i < kRows; ++i) {
#pragma GCC unroll 1
    for (int64_t j = 0; j < columns; ++j) {
      float total = totals[i * kVectors + j];
      for (int64_t p = steps * kLanes; p < problem.k; ++p)
        total += a[i * a_stride + p] * lines[j][p];
      c[i * problem.c_stride + j] += total;
    }
  }
}

/// Adds multiples of up to kDepth rows of `b`, from row `first` and column `column` on, to `kRows`
/// rows of `sums`.
template <int64_t kRows, typename Stored>
HWY_NOINLINE void add_multiples(const Gemm& problem, int64_t row, int64_t first, int64_t column,
                                int64_t columns, float* sums, int64_t pitch) {
  const int64_t a_stride = problem.a.stride;
  const int64_t b_stride = problem.b.stride;
  const float* a = static_cast<const float*>(problem.a.data) + row * a_stride + first;
  const Stored* b = static_cast<const Stored*>(problem.b.data) + first * b_stride + column;
  const int64_t depth = std::min(kDepth, problem.k - first);
  for (; columns >= kVectors * kLanes; columns -= kVectors * kLanes) {
    hn::Vec<decltype(kFull)> tile[kRows][kVectors];
    for (auto& of_row : tile) std::fill_n(of_row, kVectors, hn::Zero(kFull));
#pragma GCC unroll 1
    for (int64_t p = 0; p < depth; ++p) {
#pragma GCC unroll 4
      for (int64_t v = 0; v < kVectors; ++v) {
        const Stored* from = b + p * b_stride + v * kLanes;
        if (v * kLanes % kLineElements<Stored> == 0) {
          __builtin_prefetch(from + kDepth * b_stride, 0, kSecondLevel);
        }
        const auto line = load_widened(kFull, from);
#pragma GCC unroll 4
        for (int64_t i = 0; i < kRows; ++i) {
          tile[i][v] = hn::MulAdd(hn::Set(kFull, a[i * a_stride + p]), line, tile[i][v]);
        }
      }
    }
#pragma GCC unroll 16
    for (int64_t x = 0; x < kRows * kVectors; ++x) {
      float* to = sums + x / kVectors * pitch + x % kVectors * kLanes;
      hn::StoreU(hn::Add(hn::LoadU(kFull, to), tile[x / kVectors][x % kVectors]), kFull, to);
    }
    b += kVectors * kLanes;
    sums += kVectors * kLanes;
  }
  if (columns == 0) return;
#pragma GCC unroll 1
  for (int64_t i = 0; i < kRows; ++i, a += a_stride, sums += pitch) {
    for_each_vector<float>(columns, [&](auto d, int64_t j) HWY_ATTR {
      auto sum = hn::Zero(d);
#pragma GCC unroll 1
      for (int64_t p = 0; p < depth; ++p) {
        sum = hn::MulAdd(hn::Set(d, a[p]), load_widened(d, b + p * b_stride + j), sum);
      }
      hn::StoreU(hn::Add(hn::LoadU(d, sums + j), sum), d, sums + j);
    });
  }
}

template <typename Stored, size_t... rows>
void add_columns_of(const Gemm& problem, int64_t begin, int64_t end,
                    std::index_sequence<rows...> /*all*/) {
  constexpr std::array kDotProducts = {add_dot_products<rows + 1, Stored>...};
  constexpr std::array kMultiples = {add_multiples<rows + 1, Stored>...};
  const auto last_of = [&](int64_t row) { return std::min(kTileRows, problem.m - row) - 1; };
  if (problem.b.transposed) {
    for (int64_t j = begin; j < end; j += kVectors) {
      for (int64_t i = 0; i < problem.m; i += kTileRows) {
        kDotProducts[last_of(i)](problem, i, j, std::min(kVectors, end - j));
      }
    }
    return;
  }
  // The sums are passed over so often that, in the result, threads would fight for their edges.
  const int64_t width = end - begin;
  const int64_t pitch = (ceil_div(width, kLanes) | 1) * kLanes;
  const Scratch memory(problem.m * pitch * itemsize(DType::Float32));
  auto* sums = memory.data<float>();
  std::fill_n(sums, problem.m * pitch, 0);
  // This many columns stay in the first-level cache for all the rows.
  constexpr int64_t kRun = 256;
  for (int64_t p = 0; p < problem.k; p += kDepth) {
    for (int64_t j = 0; j < width; j += kRun) {
      for (int64_t i = 0; i < problem.m; i += kTileRows) {
        kMultiples[last_of(i)](problem, i, p, begin + j, std::min(kRun, width - j),
                               sums + i * pitch + j, pitch);
      }
    }
  }
  for (int64_t i = 0; i < problem.m; ++i) {
    float* row = static_cast<float*>(problem.c) + i * problem.c_stride + begin;
    std::transform(row, row + width, sums + i * pitch, row, std::plus());
  }
}

/// Adds to columns [begin, end) of the result.
void add_columns(const Gemm& problem, int64_t begin, int64_t end) {
  constexpr auto kAll = std::make_index_sequence<kTileRows>();
  problem.b.is_bfloat16 ? add_columns_of<BFloat16>(problem, begin, end, kAll)
                        : add_columns_of<float>(problem, begin, end, kAll);
}

}  // namespace
}  // namespace plait::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace plait::cpu {
namespace {

HWY_EXPORT(add_columns);

/// The widest tile.
constexpr int64_t kTileColumns = 64;

/// The memory of columns [begin, end) of `b`.
Stripe stripe_of(const Gemm& problem, int64_t begin, int64_t end) {
  const GemmFactor& b = problem.b;
  const int64_t size = itemsize(b.is_bfloat16 ? DType::BFloat16 : DType::Float32);
  const void* first = static_cast<const std::byte*>(b.data) + begin * b.column_stride() * size;
  return b.transposed ? Stripe{first, problem.k * size, b.stride * size, end - begin}
                      : Stripe{first, (end - begin) * size, b.stride * size, problem.k};
}

}  // namespace

bool are_few_rows(int64_t m, int64_t n, int64_t k, bool b_is_transposed) {
  constexpr int64_t kMostRows = 8;
  // Longer sums in one vector of floats would lose digits.
  constexpr int64_t kLongest = 1 << 14;
  return m <= kMostRows && k <= kLongest && (b_is_transposed ? k >= 64 * m : n >= kTileColumns);
}

void multiply_few_rows(const Gemm& problem) {
  const GemmFactor& a = problem.a;
  const StagedInput rows({const_cast<void*>(a.data),
                          DType::Float32,
                          {{problem.m, problem.k}, {a.row_stride(), a.column_stride()}}},
                         DType::Float32);
  Gemm by_rows = problem;
  by_rows.a = {rows.data<float>(), problem.k};
  // Threads get whole tiles, so a column is always summed by the same code.
  const int64_t unit = problem.b.transposed ? HWY_NAMESPACE::kVectors : kTileColumns;
  parallel_for(ceil_div(problem.n, unit), grain_for(unit * problem.k * (problem.m + 3) / 8),
               [&](int64_t begin, int64_t end) {
                 const int64_t last = std::min(problem.n, end * unit);
                 start_sums(problem, 0, problem.m, begin * unit, last);
                 HWY_DYNAMIC_DISPATCH(add_columns)(by_rows, begin * unit, last);
                 note_streamed(stripe_of(problem, begin * unit, last));
               });
}

}  // namespace plait::cpu
#endif
