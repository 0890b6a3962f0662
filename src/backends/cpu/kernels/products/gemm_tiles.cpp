// plait's own matrix product. `b` is packed into panels that stay in the first-level cache, `a` is
// read where it lies, and each tile of the result is summed in registers. Every sum has one order,
// whatever the thread count.

#include "backends/cpu/kernels/products/gemm_tiles.h"

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstring>

#include "backends/cpu/kernels/products/kept_panels.h"
#include "backends/cpu/kernels/staging.h"
#include "backends/cpu/onednn/onednn.h"
#include "backends/cpu/programs/epilogue.h"
#include "backends/cpu/runtime/threads.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/kernels/products/gemm_tiles.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "backends/cpu/simd/transpose-inl.h"
#include "backends/cpu/simd/widen-inl.h"

HWY_BEFORE_NAMESPACE();
namespace plait::cpu::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

// A tile's twelve sums, two vectors of b and one of a fit the sixteen registers of AVX2. With the
// 32 of AVX-512, a tile takes two panels.
constexpr bool kIsAvx512 = HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3;
constexpr int64_t kTileRows = 6;

/// What a lane holds of a factor. bfloat16 is multiplied in pairs along the depth, which move as
/// the bits of a float. Depths and the strides of factors are counted in these.
template <typename T>
using Word = std::conditional_t<std::is_same_v<T, BFloat16>, float, T>;
template <typename T>
constexpr int64_t kPerWord = sizeof(Word<T>) / sizeof(T);

template <typename T>
constexpr auto kLanes = static_cast<int64_t>(hn::MaxLanes(hn::ScalableTag<Word<T>>()));
template <typename T>
constexpr int64_t kPanelColumns = 2 * kLanes<T>;

/// How `b` is cut into blocks of about 256 KiB, two of which fit a second-level cache.
template <typename T>
struct Blocking {
  explicit Blocking(int64_t k) : words(k / kPerWord<T>), depth(words) {
    // A bfloat16 result could not hold the sums between blocks.
    if (kPerWord<T> == 1) depth = ceil_div(words, ceil_div(words, 1024 / sizeof(T)));
    columns = std::clamp<int64_t>((1 << 18) / sizeof(Word<T>) / depth / 64 * 64, 64, 256);
  }

  int64_t words;
  int64_t depth;
  int64_t columns = 0;
};

template <typename T, class V>
HWY_INLINE V multiply_add(V a, V b, V sum) {
  if constexpr (kPerWord<T> == 1) {
    return hn::MulAdd(a, b, sum);
  } else {
    // Highway has no target for this instruction.
    asm("vdpbf16ps %2, %1, %0" : "+v"(sum.raw) : "v"(a.raw), "v"(b.raw));
    return sum;
  }
}

/// Stores the sums of a panel's row.
template <typename T, class D, class V>
HWY_INLINE void store_sums(D d, V first, V second, T* to) {
  if constexpr (kPerWord<T> == 1) {
    hn::StoreU(first, d, to);
    hn::StoreU(second, d, to + kLanes<T>);
  } else {
    // It rounds to the nearest. Like the product, it takes subnormal numbers for zero.
    asm("vcvtne2ps2bf16 %0, %1, %0" : "+v"(first.raw) : "v"(second.raw));
    hn::StoreU(first, d, reinterpret_cast<float*>(to));
  }
}

/// A vector of words from the row at `from`, and for bfloat16 the next one too.
template <typename T, class D>
HWY_INLINE hn::Vec<D> load_words(D d, const T* from, [[maybe_unused]] int64_t stride) {
  if constexpr (kPerWord<T> == 1) {
    return hn::LoadU(d, from);
  } else {
    const auto low =
        hn::ShiftRight<16>(hn::BitCast(hn::RebindToUnsigned<D>(), load_widened(d, from)));
    return hn::Or(hn::BitCast(d, low), load_widened(d, from + stride));
  }
}

/// Copies (depth, columns) words of `b` from (row, column) on into panels of kPanelColumns columns
/// each. Zeros fill the last.
template <typename T>
void pack_panels(const GemmFactor& b, int64_t row, int64_t column, int64_t depth, int64_t columns,
                 Word<T>* HWY_RESTRICT panels) {
  constexpr int64_t kWidth = kPanelColumns<T>;
  const hn::ScalableTag<Word<T>> d;
  const T* from = static_cast<const T*>(b.data) + row * kPerWord<T> * b.row_stride() +
                  column * b.column_stride();
  const int64_t whole = columns / kWidth * kWidth;
  if (whole < columns) std::fill_n(panels + whole * depth, kWidth * depth, Word<T>{0});
  if (b.transposed) {
    for (int64_t j = 0; j < columns; j += kWidth) {
      transpose(reinterpret_cast<const Word<T>*>(from + j * b.stride), b.stride / kPerWord<T>,
                std::min(kWidth, columns - j), depth, panels + j * depth, kWidth);
    }
    return;
  }
  // A few rows at a time, so that reads go along memory and writes fill whole cache lines.
  constexpr int64_t kRowsAtOnce = 4;
  const int64_t stride = kPerWord<T> * b.stride;
  for (int64_t first = 0; first < depth; first += kRowsAtOnce) {
    const int64_t last = std::min(depth, first + kRowsAtOnce);
    for (int64_t j = 0; j < whole; j += kWidth) {
      for (int64_t p = first; p < last; ++p) {
        Word<T>* to = panels + j * depth + p * kWidth;
        const T* line = from + p * stride + j;
        for (int64_t i = 0; i < kPerWord<T>; ++i) {
          __builtin_prefetch(line + kRowsAtOnce * stride + i * b.stride);
        }
        hn::StoreU(load_words(d, line, b.stride), d, to);
        hn::StoreU(load_words(d, line + kLanes<T>, b.stride), d, to + kLanes<T>);
      }
    }
  }
  for (int64_t p = 0; whole < columns && p < depth * kPerWord<T>; ++p) {
    T* to =
        reinterpret_cast<T*>(panels + whole * depth + p / kPerWord<T> * kWidth) + p % kPerWord<T>;
    for (int64_t j = whole; j < columns; ++j, to += kPerWord<T>) {
      std::memcpy(to, from + p * b.stride + j, sizeof(T));
    }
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

/// Asks for the next block of `b` a little with each step of a tile, so that the wait for memory
/// costs no time of its own. The block is runs of bytes that lie `stride` apart.
struct Lookahead {
  Lookahead(const void* first, int64_t run, int64_t distance)
      : next(static_cast<const std::byte*>(first)),
        end(next + run),
        stride(distance),
        gap(distance - run) {}

  HWY_INLINE void step() {
    constexpr int kSecondLevel = 2;
    __builtin_prefetch(next, 0, kSecondLevel);
    next += pace;
    if (HWY_UNLIKELY(next >= end)) {
      next += gap;
      end += stride;
    }
  }

  const std::byte* next = nullptr;
  const std::byte* end = nullptr;
  int64_t stride = 0;
  int64_t gap = 0;
  int64_t pace = 0;
};

/// Some rows of `a` against the panels of a block of `b`.
template <typename T>
struct Strip {
  const Word<T>* a;
  int64_t row_stride;
  int64_t depth_stride;
  const Word<T>* panels;
  int64_t depth;
  int64_t columns;
  T* c;
  int64_t c_stride;
  /// What the products are added to: `c`, the bias with a stride of 0, or null.
  const T* start;
  int64_t start_stride;
  /// In place of the strides of `a`, if it has windows: where its rows and those of the next strip
  /// begin, the runs from the block's first on, and the words of that one before the block.
  const int64_t* rows;
  const int64_t* next_rows;
  const int64_t* runs;
  int64_t run_length;
  int64_t skipped;
};

/// The tile of `kPanels` panels that starts at column `j`. Only a single panel may be partial.
template <int64_t kRows, int64_t kPanels, bool kHasWindows, typename T>
HWY_INLINE void multiply_tile(const Strip<T>& strip, int64_t j, Lookahead& ahead) {
  constexpr int64_t kWidth = kPanelColumns<T>;
  constexpr int64_t kVectors = 2 * kPanels;
  constexpr int64_t kLineElements = 64 / sizeof(Word<T>);
  const hn::ScalableTag<Word<T>> d;
  const int64_t row_stride = strip.row_stride;
  const int64_t depth_stride = strip.depth_stride;
  const int64_t panel_stride = strip.depth * kWidth;
  hn::Vec<decltype(d)> sums[kRows][kVectors];
#pragma GCC unroll 6
  for (int64_t i = 0; i < kRows; ++i) {
#pragma GCC unroll 4
    for (int64_t v = 0; v < kVectors; ++v) sums[i][v] = hn::Zero(d);
#pragma GCC unroll 4
    for (int64_t x = 0; x < kPanels * kWidth; x += kLineElements) {
      __builtin_prefetch(strip.c + i * strip.c_stride + j + x + kLineElements - 1);
      // The rows of the next strip, a little with each tile.
      const int64_t next = kHasWindows
                               ? (strip.next_rows[i] + *strip.runs) / kPerWord<T> + strip.skipped
                               : (kRows + i) * row_stride;
      __builtin_prefetch(strip.a + next + j + x);
    }
  }
  const Word<T>* b = strip.panels + j * strip.depth;
  const auto step = [&](const auto& word_of_row) HWY_ATTR __attribute__((always_inline)) {
    // Narrower vectors leave no spare slots for it.
    if constexpr (kIsAvx512) ahead.step();
    hn::Vec<decltype(d)> row[kVectors];
#pragma GCC unroll 4
    for (int64_t v = 0; v < kVectors; ++v) {
      row[v] = hn::LoadU(d, b + v / 2 * panel_stride + v % 2 * kLanes<T>);
    }
#pragma GCC unroll 6
    for (int64_t i = 0; i < kRows; ++i) {
      const auto factor = hn::Set(d, load_unaligned(word_of_row(i)));
#pragma GCC unroll 4
      for (int64_t v = 0; v < kVectors; ++v)
        sums[i][v] = multiply_add<T>(factor, row[v], sums[i][v]);
    }
    b += kWidth;
  };
  if constexpr (kHasWindows) {
    const Word<T>* rows[kRows];
#pragma GCC unroll 6
    for (int64_t i = 0; i < kRows; ++i) rows[i] = strip.a + strip.rows[i] / kPerWord<T>;
    const int64_t* run = strip.runs;
    for (int64_t left = strip.depth, skipped = strip.skipped; left > 0; ++run, skipped = 0) {
      const int64_t count = std::min(left, strip.run_length - skipped);
      left -= count;
      int64_t p = *run / kPerWord<T> + skipped;
      const int64_t end = p + count;
      do {
        step([&](int64_t i) { return rows[i] + p; });
      } while (++p != end);
    }
  } else {
    const Word<T>* a = strip.a;
#pragma GCC unroll 4
    for (int64_t p = strip.depth; p > 0; --p, a += depth_stride) {
      step([&](int64_t i) { return a + i * row_stride; });
    }
  }

  Word<T> edge[kRows * kWidth];
  const bool is_whole = kPanels > 1 || j + kWidth <= strip.columns;
  T* to = strip.c + j;
  const int64_t to_stride = strip.c_stride;
  const T* start = strip.start == nullptr ? nullptr : strip.start + j;
  const int64_t start_stride = strip.start_stride;
#pragma GCC unroll 6
  for (int64_t i = 0; i < kRows; ++i) {
#pragma GCC unroll 4
    for (int64_t v = 0; v < kVectors; ++v) {
      if (!is_whole) {
        hn::StoreU(sums[i][v], d, edge + i * kWidth + v * kLanes<T>);
        continue;
      }
      if (start != nullptr) {
        sums[i][v] = hn::Add(sums[i][v], load_widened(d, start + i * start_stride + v * kLanes<T>));
      }
      if (v % 2 == 1)
        store_sums(d, sums[i][v - v % 2], sums[i][v], to + i * to_stride + v / 2 * kWidth);
    }
  }
  for (int64_t i = 0; !is_whole && i < kRows; ++i) {
    for (int64_t x = 0; x < strip.columns - j; ++x) {
      const Word<T> sum = edge[i * kWidth + x];
      to[i * to_stride + x] = T(start == nullptr ? sum : sum + start[i * start_stride + x]);
    }
  }
}

template <int64_t kRows, bool kHasWindows, typename T>
HWY_NOINLINE void multiply_strip(const Strip<T>& strip, Lookahead& lookahead) {
  Lookahead ahead = lookahead;  // in registers
  int64_t j = 0;
  if constexpr (kIsAvx512) {
    for (; j + 2 * kPanelColumns<T> <= strip.columns; j += 2 * kPanelColumns<T>) {
      multiply_tile<kRows, 2, kHasWindows>(strip, j, ahead);
    }
  }
  for (; j < strip.columns; j += kPanelColumns<T>)
    multiply_tile<kRows, 1, kHasWindows>(strip, j, ahead);
  lookahead = ahead;
}

/// By their rows.
template <typename T, bool kHasWindows>
constexpr std::array kStrips = {
    multiply_strip<1, kHasWindows, T>, multiply_strip<2, kHasWindows, T>,
    multiply_strip<3, kHasWindows, T>, multiply_strip<4, kHasWindows, T>,
    multiply_strip<5, kHasWindows, T>, multiply_strip<6, kHasWindows, T>};

/// Where the block that starts at word `p` of column `j` lies in a `b` that was packed whole. All
/// panels of one depth are adjacent, so a block has no gaps whichever column it starts at.
template <typename T>
int64_t packed_offset(const Blocking<T>& blocks, int64_t n, int64_t p, int64_t j) {
  return p * ceil_div(n, kPanelColumns<T>) * kPanelColumns<T> +
         j * std::min(blocks.depth, blocks.words - p);
}

/// Computes rows [first_row, last_row) and columns [first_column, last_column) of the result.
template <typename T>
void multiply_part(const Gemm& problem, const GemmWindows* windows, const Epilogue* epilogue,
                   int64_t first_row, int64_t last_row, int64_t first_column, int64_t last_column) {
  constexpr int64_t kWidth = kPanelColumns<T>;
  const auto& strips = windows == nullptr ? kStrips<T, false> : kStrips<T, true>;
  const GemmFactor& a = problem.a;
  const GemmFactor& b = problem.b;
  const Blocking<T> blocks(problem.k);
  const int64_t block_columns = std::min(blocks.columns, last_column - first_column + kWidth);
  const int64_t size = b.is_packed ? 0 : blocks.depth * block_columns;
  // The columns of a transposed `a` may be far apart. Copied, they share few cache lines.
  constexpr int64_t kCopiedRows = 16 * kTileRows;
  const bool copies_a = a.transposed && last_column - first_column > 4 * kWidth;
  const Scratch scratch((size + (copies_a ? kCopiedRows * blocks.depth : 0)) * sizeof(Word<T>));
  auto* panels = scratch.data<Word<T>>();
  Word<T>* copied = panels + size;
  const auto packed = [&](int64_t p, int64_t j) {
    return static_cast<const Word<T>*>(b.data) + packed_offset(blocks, problem.n, p, j);
  };
  const auto lookahead = [&](int64_t p, int64_t j) -> Lookahead {
    constexpr auto kSize = static_cast<int64_t>(sizeof(T));
    const int64_t depth = std::min(blocks.depth, blocks.words - p) * kPerWord<T>;
    const int64_t columns = std::min(blocks.columns, last_column - j);
    if (b.is_packed) return {packed(p, j), depth * columns * kSize, depth * columns * kSize};
    return {
        static_cast<const T*>(b.data) + p * kPerWord<T> * b.row_stride() + j * b.column_stride(),
        (b.transposed ? depth : columns) * kSize, b.stride * kSize};
  };
  // A step of a tile uses this much of a block. The last strips each ask for a share of as much.
  constexpr int64_t kStepBytes = 2 * kWidth * sizeof(Word<T>);
  // The others ask for what the epilogue will read.
  const Block* residual = epilogue == nullptr ? nullptr : epilogue->other_matrix();
  const int64_t asking = kStepBytes / (residual == nullptr ? 8 : 32) * kTileRows;
  const int64_t first_asking = std::max(first_row, last_row - asking);
  const int64_t pace =
      std::min<int64_t>(64, ceil_div(kStepBytes, ceil_div(last_row - first_asking, kTileRows)));

  for (int64_t j = first_column; j < last_column; j += blocks.columns) {
    for (int64_t p = 0; p < blocks.words; p += blocks.depth) {
      Strip<T> strip{};
      strip.depth = std::min(blocks.depth, blocks.words - p);
      strip.columns = std::min(blocks.columns, last_column - j);
      strip.c_stride = problem.c_stride;
      const bool is_last = p + strip.depth == blocks.words;
      if (!b.is_packed) pack_panels<T>(b, p, j, strip.depth, strip.columns, panels);
      strip.panels = b.is_packed ? packed(p, j) : panels;
      const bool has_next = !is_last || j + blocks.columns < last_column;
      Lookahead ahead = !has_next ? lookahead(p, j)
                        : is_last ? lookahead(0, j + blocks.columns)
                                  : lookahead(p + blocks.depth, j);
      if (windows != nullptr) {
        strip.run_length = blocks.words / std::ssize(windows->runs);
        strip.runs = &windows->runs[p / strip.run_length];
        strip.skipped = p % strip.run_length;
      }
      int64_t finished = first_row;
      for (int64_t i = first_row; i < last_row; i += kTileRows) {
        ahead.pace = has_next && i >= first_asking ? pace : 0;
        strip.row_stride = a.row_stride() / kPerWord<T>;
        strip.depth_stride = a.column_stride();
        strip.a =
            static_cast<const Word<T>*>(a.data) + i * strip.row_stride + p * strip.depth_stride;
        if (copies_a) {
          const int64_t place = (i - first_row) % kCopiedRows;
          if (place == 0) {
            pack_strips(strip.a, a.stride, std::min(kCopiedRows, last_row - i), strip.depth,
                        copied);
          }
          strip.a = copied + place * strip.depth;
          strip.depth_stride = kTileRows;
        }
        if (windows != nullptr) {
          strip.a = static_cast<const Word<T>*>(a.data);
          strip.rows = &windows->rows[i];
          strip.next_rows = strip.rows + (i + 2 * kTileRows <= last_row ? kTileRows : 0);
        }
        strip.c = static_cast<T*>(problem.c) + i * problem.c_stride + j;
        if (p > 0 || problem.accumulate) {
          strip.start = strip.c;
          strip.start_stride = problem.c_stride;
        } else if (problem.bias != nullptr) {
          strip.start = static_cast<const T*>(problem.bias) + j;
        }
        const int64_t end = std::min(i + kTileRows, last_row);
        if (residual != nullptr && is_last && ahead.pace == 0) {
          const int64_t run = strip.columns * residual->column_stride;
          Lookahead rows(residual->data + i * residual->row_stride + j * residual->column_stride,
                         run, residual->row_stride);
          const int64_t steps = ceil_div(strip.columns, 2 * kWidth) * strip.depth;
          rows.pace = std::min<int64_t>(64, ceil_div(2 * kTileRows * run, steps));
          strips[end - i - 1](strip, rows);
        } else {
          strips[end - i - 1](strip, ahead);
        }
        if (epilogue != nullptr && is_last &&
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
void multiply_tiles(const Gemm& problem, const GemmWindows* windows) {
  const Epilogue* epilogue =
      problem.epilogue == nullptr ? nullptr : problem.epilogue->claim(problem.c, problem.n);
  const bool by_rows = problem.m > problem.n;
  const int64_t unit = by_rows ? kTileRows : kPanelColumns<T>;
  const int64_t length = by_rows ? problem.m : problem.n;
  const int64_t units = ceil_div(length, unit);
  const double work = problem.multiplications() / static_cast<double>(units);
  parallel_for(units, grain_for_multiplications(work), [&](int64_t begin, int64_t end) {
    const int64_t last = std::min(length, end * unit);
    const auto [first_row, last_row, first_column, last_column] =
        by_rows ? std::array<int64_t, 4>{begin * unit, last, 0, problem.n}
                : std::array<int64_t, 4>{0, problem.m, begin * unit, last};
    // With nothing to pack, a band of rows can stay in cache while all of `b` passes over it.
    constexpr int64_t kBandRows = 32 * kTileRows;
    const int64_t rows = last_row - first_row;
    const int64_t bands = problem.b.is_packed ? ceil_div(rows, kBandRows) : 1;
    const int64_t band = ceil_div(rows, bands * kTileRows) * kTileRows;
    for (int64_t row = first_row; row < last_row; row += band) {
      multiply_part<T>(problem, windows, epilogue, row, std::min(last_row, row + band),
                       first_column, last_column);
    }
  });
}

template <typename T>
Scratch pack_whole(const GemmFactor& b, int64_t k, int64_t n) {
  constexpr int64_t kWidth = kPanelColumns<T>;
  const Blocking<T> blocks(k);
  Scratch panels(ceil_div(n, kWidth) * kWidth * k * sizeof(T));
  parallel_for(ceil_div(n, kWidth), grain_for(kWidth * k), [&](int64_t begin, int64_t end) {
    const int64_t j = begin * kWidth;
    for (int64_t p = 0; p < blocks.words; p += blocks.depth) {
      pack_panels<T>(b, p, j, std::min(blocks.depth, blocks.words - p),
                     std::min(n, end * kWidth) - j,
                     panels.data<Word<T>>() + packed_offset(blocks, n, p, j));
    }
  });
  return panels;
}

bool beats_onednn(const Gemm& problem, bool against_sgemm) {
  if (problem.dtype == DType::BFloat16) {
    // A deeper block would not stay in the second-level cache.
    constexpr int64_t kDeepest = 6144;
    static const bool kHasMatrixUnits = onednn::has_matrix_units();
    return kIsAvx512 && !kHasMatrixUnits && !problem.a.transposed && problem.k % 2 == 0 &&
           problem.k <= kDeepest && problem.n >= 64;
  }
  if (kIsAvx512 && against_sgemm && std::min(problem.m, problem.n) >= 64) return true;
  // oneDNN also packs `a`, which pays a few percent once every side is long.
  constexpr int64_t kLongSide = kIsAvx512 ? 2048 : 512;
  if (!problem.a.transposed && std::min({problem.m, problem.n, problem.k}) >= kLongSide) {
    return false;
  }
  // Thinner products waste lanes, or do not repay the packing of `b`.
  if (kIsAvx512) return !problem.a.transposed && problem.m >= 2 * kTileRows && problem.n >= 64;
  return HWY_TARGET == HWY_AVX2 && std::min(problem.m, problem.n) >= 16;
}

template <typename T>
constexpr TileRoutines kRoutines = {multiply_tiles<T>, pack_whole<T>};

TileRoutines routines_for(DType dtype) {
  // Other targets never get bfloat16.
  using Half = std::conditional_t<kIsAvx512, BFloat16, float>;
  if (dtype == DType::BFloat16) return kRoutines<Half>;
  return dtype == DType::Float32 ? kRoutines<float> : kRoutines<double>;
}

}  // namespace
}  // namespace plait::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace plait::cpu {
namespace {

HWY_EXPORT(beats_onednn);
HWY_EXPORT(routines_for);

}  // namespace

void gemm_in_tiles(const Gemm& problem) {
  const TileRoutines routines = HWY_DYNAMIC_DISPATCH(routines_for)(problem.dtype);
  const KeptForm::Pointer panels = problem.may_keep_b ? kept_panels(problem, routines) : nullptr;
  Gemm posed = problem;
  if (panels) posed.b = {.data = panels.get(), .is_packed = true};
  routines.multiply(posed, nullptr);
}

void gemm_of_windows(const Gemm& problem, const GemmWindows& windows) {
  HWY_DYNAMIC_DISPATCH(routines_for)(problem.dtype).multiply(problem, &windows);
}

bool tiles_are_fastest(const Gemm& problem, bool against_sgemm) {
  return HWY_DYNAMIC_DISPATCH(beats_onednn)(problem, against_sgemm);
}

PackedFactor::PackedFactor(GemmFactor b, DType dtype, int64_t k, int64_t n, bool is_reused)
    : factor_(b) {
  if (!is_reused) return;
  panels_ = HWY_DYNAMIC_DISPATCH(routines_for)(dtype).pack(b, k, n);
  factor_ = {.data = panels_.data(), .is_packed = true};
}

}  // namespace plait::cpu
#endif
