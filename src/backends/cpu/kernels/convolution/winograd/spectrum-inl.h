// Highway includes this once for each target, so the guard toggles.
#if defined(PLAIT_CPU_WINOGRAD_SPECTRUM_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef PLAIT_CPU_WINOGRAD_SPECTRUM_INL_H_
#undef PLAIT_CPU_WINOGRAD_SPECTRUM_INL_H_
#else
#define PLAIT_CPU_WINOGRAD_SPECTRUM_INL_H_
#endif

#include <hwy/highway.h>

#include <algorithm>
#include <cstdint>

#include "backends/cpu/kernels/staging.h"
#include "backends/cpu/simd/upcoming.h"

// What Winograd's transforms give, and the products between such things.

HWY_BEFORE_NAMESPACE();
namespace plait::cpu::HWY_NAMESPACE::winograd {

namespace hn = hwy::HWY_NAMESPACE;
using D = hn::ScalableTag<float>;
using V = hn::Vec<D>;

inline constexpr int64_t kLanes = hn::MaxLanes(D());
inline constexpr int64_t kProducts = 36;
/// One more matrix follows those, for the bounds on a weight gradient's rounding.
inline constexpr int64_t kBounds = kProducts;
// A product sums kRows by kPanelVectors vectors at a time, in 32 registers or in 16.
inline constexpr int64_t kRows = kLanes >= 16 ? 8 : std::min<int64_t>(4, kLanes);
inline constexpr int64_t kPanelVectors = kLanes >= 16 ? 2 : 3;

inline int64_t vectors_for(int64_t channels) { return ceil_div(channels, kLanes); }

/// 36 matrices, each stored as columns that are one vector wide. So every operand of a product is
/// read along memory, or at offsets that are known when compiling.
struct Spectrum {
  /// Strides are odd numbers of cache lines, which keeps the matrices out of each other's sets.
  Spectrum(int64_t rows, int64_t vectors)
      : column_stride(odd_lines(ceil_div(rows, kRows) * kRows * kLanes)),
        product_stride(odd_lines(vectors * column_stride)) {}

  int64_t floats() const { return (kBounds + 1) * product_stride; }
  float* at(int64_t product, int64_t vector = 0, int64_t row = 0) const {
    return data + product * product_stride + vector * column_stride + row * kLanes;
  }
  Spectrum from(int64_t vector, int64_t row = 0) const {
    Spectrum rest = *this;
    rest.data = at(0, vector, row);
    return rest;
  }
  /// Products compute whole groups of rows. Stale values in them could be slow subnormals.
  void clear_after(int64_t rows, int64_t vector) const {
    for (int64_t product = 0; rows % kRows != 0 && product < kProducts; ++product) {
      std::fill_n(at(product, vector, rows), (kRows - rows % kRows) * kLanes, 0.0F);
    }
  }

  float* data = nullptr;
  int64_t column_stride;
  int64_t product_stride;

 private:
  static int64_t odd_lines(int64_t floats) { return (ceil_div(floats, 16) | 1) * 16; }
};

/// With room for `count` of them.
class OwnedSpectrum : public Spectrum {
 public:
  OwnedSpectrum(int64_t rows, int64_t vectors, int64_t count = 1)
      : Spectrum(rows, vectors), memory_(count * floats() * itemsize(DType::Float32)) {
    data = memory_.data<float>();
  }

  Spectrum operator[](int64_t index) const {
    Spectrum one = *this;
    one.data += index * floats();
    return one;
  }

 private:
  Scratch memory_;
};

/// c = a b for each of the 36 matrices, or a' b for those and the bounds.
struct Products {
  Spectrum a;
  Spectrum b;
  Spectrum c;
  int64_t rows = 0;
  /// Whole vectors, unless `a` is transposed.
  int64_t depth = 0;
  int64_t vectors = 0;
  bool adds = false;
  /// The columns of an `a` that is not transposed form a ring, which begins with this vector.
  int64_t turn = 0;
};

/// Rows [row, row + kRows) of one panel. `ahead` moves through what later calls will read.
template <bool kTransposed, int64_t kVectors>
HWY_INLINE void multiply_rows(const Products& all, int64_t product, int64_t vector, int64_t row,
                              const float*& ahead, int64_t ahead_step) {
  constexpr int kSecondLevel = 2;
  const int64_t b_stride = all.b.column_stride;
  const int64_t c_stride = all.c.column_stride;
  const float* b = all.b.at(product, vector);
  float* c = all.c.at(product, vector, row);
  V sums[kRows][kVectors];
#pragma GCC unroll 24
  for (int64_t i = 0; i < kRows * kVectors; ++i) {
    sums[i % kRows][i / kRows] =
        all.adds ? hn::Load(D(), c + i / kRows * c_stride + i % kRows * kLanes) : hn::Zero(D());
  }
  const auto step = [&](const float* a, int64_t row_stride) HWY_ATTR
      __attribute__((always_inline)) {
    V line[kVectors];
#pragma GCC unroll 3
    for (int64_t v = 0; v < kVectors; ++v) line[v] = hn::Load(D(), b + v * b_stride);
    __builtin_prefetch(ahead, 0, kSecondLevel);
    ahead += ahead_step;
    b += kLanes;
#pragma GCC unroll 8
    for (int64_t i = 0; i < kRows; ++i) {
      const V factor = hn::Set(D(), a[i * row_stride]);
#pragma GCC unroll 3
      for (int64_t v = 0; v < kVectors; ++v) sums[i][v] = hn::MulAdd(factor, line[v], sums[i][v]);
    }
  };
  if constexpr (kTransposed) {
    const float* a = all.a.at(product, row / kLanes) + row % kLanes;
#pragma GCC unroll 2
    for (int64_t left = all.depth; left > 0; --left, a += kLanes) step(a, 1);
  } else {
    const float* a = all.a.at(product, all.turn, row);
    for (int64_t left = all.depth; left > 0; left -= kLanes, a += all.a.column_stride) {
      if (left == all.turn * kLanes) a = all.a.at(product, 0, row);
#pragma GCC unroll 2
      for (int64_t lane = 0; lane < kLanes; ++lane) step(a + lane, kLanes);
    }
  }
#pragma GCC unroll 24
  for (int64_t i = 0; i < kRows * kVectors; ++i) {
    hn::Store(sums[i % kRows][i / kRows], D(), c + i / kRows * c_stride + i % kRows * kLanes);
  }
}

template <bool kTransposed, int64_t kVectors>
HWY_NOINLINE void multiply_panel(const Products& given, int64_t product, int64_t vector,
                                 Upcoming& upcoming) {
  const Products all = given;
  const bool is_last = vector + kVectors == all.vectors;
  const float* ahead = is_last ? all.b.at(product + 1) : all.b.at(product, vector + kVectors);
  const int64_t ahead_step = ceil_div(kVectors * kLanes, ceil_div(all.rows, kRows));
  for (int64_t row = 0; row < all.rows; row += kRows) {
    upcoming.step();
    multiply_rows<kTransposed, kVectors>(all, product, vector, row, ahead, ahead_step);
  }
}

/// How often `multiply` asks for upcoming memory.
inline int64_t steps_for(int64_t rows, int64_t vectors) {
  return kProducts * ceil_div(rows, kRows) * ceil_div(vectors, kPanelVectors);
}

template <bool kTransposed>
void multiply(const Products& all, Upcoming& upcoming) {
  for (int64_t product = 0; product < (kTransposed ? kBounds + 1 : kProducts); ++product) {
    int64_t vector = 0;
    for (; vector + kPanelVectors <= all.vectors; vector += kPanelVectors) {
      multiply_panel<kTransposed, kPanelVectors>(all, product, vector, upcoming);
    }
    if (all.vectors - vector == 2) multiply_panel<kTransposed, 2>(all, product, vector, upcoming);
    if (all.vectors - vector == 1) multiply_panel<kTransposed, 1>(all, product, vector, upcoming);
  }
}

}  // namespace plait::cpu::HWY_NAMESPACE::winograd
HWY_AFTER_NAMESPACE();

#endif
