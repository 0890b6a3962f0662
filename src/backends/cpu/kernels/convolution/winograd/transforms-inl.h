// Highway includes this once for each target, so the guard toggles.
#if defined(PLAIT_CPU_WINOGRAD_TRANSFORMS_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef PLAIT_CPU_WINOGRAD_TRANSFORMS_INL_H_
#undef PLAIT_CPU_WINOGRAD_TRANSFORMS_INL_H_
#else
#define PLAIT_CPU_WINOGRAD_TRANSFORMS_INL_H_
#endif

#include <hwy/highway.h>

#include <algorithm>
#include <array>
#include <cstdint>

#include "backends/cpu/kernels/convolution/winograd/magnitudes-inl.h"
#include "backends/cpu/kernels/convolution/winograd/spectrum-inl.h"
#include "backends/cpu/simd/transpose-inl.h"
#include "backends/cpu/simd/widen-inl.h"
#include "core/function_ref.h"
#include "core/tensor_view.h"

// Between images or weights and their spectra.

HWY_BEFORE_NAMESPACE();
namespace plait::cpu::HWY_NAMESPACE::winograd {

// The polynomials are evaluated at 0, +-kNear, +-kFar and infinity. These points have half the
// error of the usual +-1 and +-2, and all but G's entries are still exact in binary.
inline constexpr float kNear = 0.75F;
inline constexpr float kFar = 1.5F;
inline constexpr float kNear2 = kNear * kNear;
inline constexpr float kFar2 = kFar * kFar;
// G's rows are scaled by these.
inline constexpr float kZeroScale = 1 / (kNear2 * kFar2);
inline constexpr float kNearScale = 1 / (2 * kNear2 * (kNear2 - kFar2));
inline constexpr float kFarScale = 1 / (2 * kFar2 * (kFar2 - kNear2));

enum class Matrix : uint8_t { BTransposed, G, GTransposed, A, ATransposed };

HWY_INLINE V scaled(float factor, V x) { return hn::Mul(hn::Set(D(), factor), x); }
HWY_INLINE V scaled(float factor, V x, V addend) {
  return hn::MulAdd(hn::Set(D(), factor), x, addend);
}

/// The matrix times a column.
template <Matrix kMatrix>
HWY_INLINE void times(const V* x, V* y) {
  const auto at_both_signs = [&](int first, float point, V even, V odd) HWY_ATTR
      __attribute__((always_inline)) {
    y[first] = hn::MulAdd(hn::Set(D(), point), odd, even);
    y[first + 1] = hn::NegMulAdd(hn::Set(D(), point), odd, even);
  };
  if constexpr (kMatrix == Matrix::BTransposed) {
    y[0] = scaled(kNear2 * kFar2, x[0], scaled(-kNear2 - kFar2, x[2], x[4]));
    at_both_signs(1, kNear, scaled(-kFar2, x[2], x[4]), scaled(-kFar2, x[1], x[3]));
    at_both_signs(3, kFar, scaled(-kNear2, x[2], x[4]), scaled(-kNear2, x[1], x[3]));
    y[5] = scaled(kNear2 * kFar2, x[1], scaled(-kNear2 - kFar2, x[3], x[5]));
  } else if constexpr (kMatrix == Matrix::G) {
    y[0] = scaled(kZeroScale, x[0]);
    at_both_signs(1, kNear * kNearScale, scaled(kNearScale, scaled(kNear2, x[2], x[0])), x[1]);
    at_both_signs(3, kFar * kFarScale, scaled(kFarScale, scaled(kFar2, x[2], x[0])), x[1]);
    y[5] = x[2];
  } else if constexpr (kMatrix == Matrix::A) {
    y[0] = x[0];
    at_both_signs(1, kNear, scaled(kNear2, x[2], x[0]), scaled(kNear2, x[3], x[1]));
    at_both_signs(3, kFar, scaled(kFar2, x[2], x[0]), scaled(kFar2, x[3], x[1]));
    y[5] = x[3];
  } else {
    const V near_sum = hn::Add(x[1], x[2]);
    const V near_gap = hn::Sub(x[1], x[2]);
    const V far_sum = hn::Add(x[3], x[4]);
    const V far_gap = hn::Sub(x[3], x[4]);
    if constexpr (kMatrix == Matrix::GTransposed) {
      y[0] = scaled(kNearScale, near_sum, scaled(kFarScale, far_sum, scaled(kZeroScale, x[0])));
      y[1] = scaled(kNear * kNearScale, near_gap, scaled(kFar * kFarScale, far_gap));
      y[2] = scaled(kNear2 * kNearScale, near_sum, scaled(kFar2 * kFarScale, far_sum, x[5]));
    } else {
      y[0] = hn::Add(x[0], hn::Add(near_sum, far_sum));
      y[1] = scaled(kNear, near_gap, scaled(kFar, far_gap));
      y[2] = scaled(kNear2, near_sum, scaled(kFar2, far_sum));
      y[3] = scaled(kNear2 * kNear, near_gap, scaled(kFar2 * kFar, far_gap, x[5]));
    }
  }
}

/// matrix * square * matrix', from `load(row, column)` to `store(row, column, value)`.
template <Matrix kMatrix, int64_t kFrom, int64_t kTo, class Load, class Store>
HWY_INLINE void transform(const Load& load, const Store& store) {
  V columns[kFrom][kTo];
  V line[kFrom];
#pragma GCC unroll 6
  for (int64_t j = 0; j < kFrom; ++j) {
#pragma GCC unroll 6
    for (int64_t i = 0; i < kFrom; ++i) line[i] = load(i, j);
    times<kMatrix>(line, columns[j]);
  }
#pragma GCC unroll 6
  for (int64_t i = 0; i < kTo; ++i) {
    V row[kTo];
#pragma GCC unroll 6
    for (int64_t j = 0; j < kFrom; ++j) line[j] = columns[j][i];
    times<kMatrix>(line, row);
#pragma GCC unroll 6
    for (int64_t j = 0; j < kTo; ++j) store(i, j, row[j]);
  }
}

/// A square of vectors.
template <typename T>
struct Square {
  T* first;
  int64_t row_stride;
  int64_t column_stride;

  T* at(int64_t row, int64_t column) const {
    return first + row * row_stride + column * column_stride;
  }
};

template <Matrix kMatrix, int64_t kSide, typename T>
HWY_NOINLINE void to_spectrum(Square<T> from, float* to, int64_t stride, Tally& tally) {
  VI largest = tally.largest;
  VI nonzeros = tally.nonzeros;
  transform<kMatrix, kSide, 6>(
      [&](int64_t i, int64_t j) HWY_ATTR {
        const V value = load_widened(D(), from.at(i, j));
        const VI magnitude = magnitudes(value);
        largest = hn::Max(largest, magnitude);
        nonzeros = hn::Add(nonzeros, hn::Min(magnitude, hn::Set(DI(), 1)));
        return value;
      },
      [&](int64_t /*i*/, int64_t /*j*/, V value) HWY_ATTR {
        hn::Store(value, D(), to);
        to += stride;
      });
  tally.largest = largest;
  if constexpr (kMatrix == Matrix::G) tally.nonzeros = nonzeros;
}

template <Matrix kMatrix, int64_t kSide, typename T>
HWY_NOINLINE void from_spectrum(const float* from, int64_t stride, const float* addend,
                                Square<T> to) {
  const V bias = addend == nullptr ? hn::Zero(D()) : hn::LoadU(D(), addend);
  transform<kMatrix, 6, kSide>(
      [&](int64_t i, int64_t j) HWY_ATTR { return hn::Load(D(), from + (6 * i + j) * stride); },
      [&](int64_t i, int64_t j, V value)
          HWY_ATTR { store_narrowed(hn::Add(value, bias), D(), to.at(i, j)); });
}

/// Tiles are numbered along rows, and on through the samples.
struct Tiles {
  int64_t first = 0;
  int64_t count = 0;
};

/// A channels-last image, as squares that start at every fourth pixel from (-top, -left) on.
struct TiledImage {
  const TensorView& view;
  /// The tiles of one sample, in height and in width.
  int64_t down = 0;
  int64_t across = 0;
  int64_t top = 0;
  int64_t left = 0;

  int64_t channels() const { return view.shape[1]; }

  /// Calls `body(row, vector, square)` with what lies there, or with a copy in which zeros make up
  /// for missing pixels and channels. With kWrites, the copy is written back.
  template <int64_t kSide, bool kWrites, typename T, class Body>
  HWY_INLINE void for_each_square(Tiles tiles, int64_t first_vector, int64_t vectors,
                                  const Body& body) const {
    const int64_t depth = channels();
    const int64_t height = view.shape[2];
    const int64_t width = view.shape[3];
    HWY_ALIGN std::array<T, kSide * kSide * kLanes> room;
    const Square<T> copy{room.data(), kSide * kLanes, kLanes};
    int64_t column = tiles.first % across;
    int64_t strip = tiles.first / across % down;
    int64_t sample = tiles.first / across / down;
    for (int64_t row = 0; row < tiles.count; ++row) {
      const int64_t y = 4 * strip - top;
      const int64_t x = 4 * column - left;
      const bool is_inside = y >= 0 && x >= 0 && y + kSide <= height && x + kSide <= width;
      for (int64_t vector = 0; vector < vectors; ++vector) {
        const int64_t channel = (first_vector + vector) * kLanes;
        const int64_t lanes = std::min(kLanes, depth - channel);
        const Square<T> place{
            view.data<T>() + ((sample * height + y) * width + x) * depth + channel, width * depth,
            depth};
        if (is_inside && lanes == kLanes) {
          body(row, vector, place);
          continue;
        }
        if (kWrites) body(row, vector, copy);
        if (!kWrites && (vector == 0 || lanes < kLanes)) room.fill(T{});
        for (int64_t i = std::max<int64_t>(0, -y); i < std::min(kSide, height - y); ++i) {
          for (int64_t j = std::max<int64_t>(0, -x); j < std::min(kSide, width - x); ++j) {
            const T* from = (kWrites ? copy : place).at(i, j);
            T* to = (kWrites ? place : copy).at(i, j);
            lanes == kLanes ? hwy::CopyBytes<kLanes * sizeof(T)>(from, to)
                            : void(std::copy_n(from, lanes, to));
          }
        }
        if (!kWrites) body(row, vector, copy);
      }
      if (++column < across) continue;
      column = 0;
      if (++strip < down) continue;
      strip = 0;
      ++sample;
    }
  }

  /// Calls `body(pixel, count)` for runs of pixels that cover the tiles' squares.
  void for_each_run(Tiles tiles, int64_t side, FunctionRef<void(int64_t, int64_t)> body) const {
    const int64_t height = view.shape[2];
    const int64_t width = view.shape[3];
    for (int64_t tile = tiles.first; tile < tiles.first + tiles.count;) {
      const int64_t strip = tile / across;
      const int64_t count = std::min(tiles.first + tiles.count, (strip + 1) * across) - tile;
      const int64_t x = tile % across * 4 - left;
      const int64_t y = strip % down * 4 - top;
      const int64_t pixels = std::min(width, x + 4 * (count - 1) + side) - std::max<int64_t>(x, 0);
      const int64_t rows = std::min(height, y + side) - std::max<int64_t>(y, 0);
      const int64_t first =
          (strip / down * height + std::max<int64_t>(y, 0)) * width + std::max<int64_t>(x, 0);
      if (pixels == width && rows > 0) body(first, rows * width);
      for (int64_t row = 0; pixels < width && row < rows; ++row) body(first + row * width, pixels);
      tile += count;
    }
  }

  void announce(Tiles tiles, int64_t side, Upcoming& upcoming) const {
    const int64_t bytes = channels() * itemsize(view.dtype);
    for_each_run(tiles, side, [&](int64_t pixel, int64_t count) {
      upcoming.add(view.bytes() + pixel * bytes, count * bytes);
    });
  }

  /// All channels of these tiles: 6x6 squares by B', or 4x4 ones by A. For each square it calls
  /// `note(row, vector, square, largest magnitudes)`.
  template <Matrix kMatrix, class Note>
  HWY_INLINE void read(Tiles tiles, const Spectrum& to, const Note& note) const {
    constexpr int64_t kSide = kMatrix == Matrix::A ? 4 : 6;
    const int64_t vectors = vectors_for(channels());
    with_element([&]<typename T>() HWY_ATTR {
      for_each_square<kSide, false, T>(
          tiles, 0, vectors, [&](int64_t row, int64_t vector, Square<T> square) HWY_ATTR {
            Tally tally = empty_tally();
            to_spectrum<kMatrix, kSide>(square, to.at(0, vector, row), to.product_stride, tally);
            note(row, vector, square, tally.largest);
          });
    });
    for (int64_t vector = 0; vector < vectors; ++vector) to.clear_after(tiles.count, vector);
  }

  /// Of one 6x6 square.
  auto pixel_magnitudes(int64_t tile) const {
    constexpr int64_t kSide = 6;
    VI lanes[kSide * kSide] = {};
    with_element([&]<typename T>() HWY_ATTR {
      for_each_square<kSide, false, T>(
          {tile, 1}, 0, vectors_for(channels()),
          [&](int64_t /*row*/, int64_t /*vector*/, Square<T> square) HWY_ATTR {
            for (int64_t i = 0; i < kSide; ++i) {
              for (int64_t j = 0; j < kSide; ++j) {
                VI& pixel = lanes[i * kSide + j];
                pixel = hn::Max(pixel, magnitudes(load_widened(D(), square.at(i, j))));
              }
            }
          });
    });
    std::array<std::array<float, kSide>, kSide> pixels;
    for (int64_t i = 0; i < kSide * kSide; ++i)
      pixels[i / kSide][i % kSide] = largest_lane(lanes[i]);
    return pixels;
  }

  /// `bias` is null, or has whole vectors.
  void write(Tiles tiles, int64_t first_vector, int64_t vectors, const Spectrum& from,
             const float* bias) const {
    with_element([&]<typename T>() HWY_ATTR {
      for_each_square<4, true, T>(
          tiles, first_vector, vectors,
          [&](int64_t row, int64_t vector, Square<T> square) HWY_ATTR {
            from_spectrum<Matrix::ATransposed, 4>(
                from.at(0, vector, row), from.product_stride,
                bias == nullptr ? nullptr : bias + (first_vector + vector) * kLanes, square);
          });
    });
  }

 private:
  template <class Body>
  HWY_INLINE void with_element(const Body& body) const {
    if (view.dtype == DType::BFloat16) return body.template operator()<BFloat16>();
    body.template operator()<float>();
  }
};

/// A float32 weight as a matrix of 3x3 kernels, in any order of its memory.
struct Kernels {
  float* data = nullptr;
  int64_t rows = 0;
  int64_t columns = 0;
  int64_t row_stride = 0;
  int64_t column_stride = 0;
  /// Negative for mirrored kernels, whose `data` is then their last tap.
  int64_t tap_stride = 0;

  float* at(int64_t row, int64_t column) const {
    return data + row * row_stride + column * column_stride;
  }

  void announce(int64_t first, int64_t count, int64_t first_vector, int64_t vectors,
                Upcoming& upcoming) const {
    count = std::min(count, rows - first);
    const int64_t width = std::min(vectors * kLanes, columns - first_vector * kLanes);
    const float* corner = at(first, first_vector * kLanes) + std::min<int64_t>(0, 8 * tap_stride);
    const bool along_rows = column_stride < row_stride;
    const int64_t bytes =
        (along_rows ? width * column_stride : count * row_stride) * itemsize(DType::Float32);
    const int64_t taps = std::abs(tap_stride) == 1 ? 1 : 9;
    for (int64_t line = 0; line < (along_rows ? count : width); ++line) {
      for (int64_t tap = 0; tap < taps; ++tap) {
        upcoming.add(
            corner + line * std::max(row_stride, column_stride) + tap * std::abs(tap_stride),
            bytes);
      }
    }
  }

  /// `count` rows from `first` on, a multiple of kLanes of which those beyond the end are zeros.
  WeightNote read(int64_t first, int64_t count, int64_t first_vector, int64_t vectors,
                  const Spectrum& to) const {
    Tally tally = empty_tally();
    int64_t taps = 0;
    HWY_ALIGN std::array<float, kLanes * 9 * kLanes> room;
    for (int64_t vector = 0; vector < vectors; ++vector) {
      const int64_t column = (first_vector + vector) * kLanes;
      const int64_t lanes = std::min(kLanes, columns - column);
      for (int64_t start = 0; start < count; start += kLanes) {
        const int64_t present = std::min(kLanes, rows - first - start);
        const bool is_whole = present == kLanes && lanes == kLanes;
        const bool is_direct = is_whole && column_stride == 1;
        taps += 9 * present * lanes;
        if (!is_whole) room.fill(0);
        if (!is_direct) gather(at(first + start, column), present, lanes, room.data());
        for (int64_t row = 0; row < kLanes; ++row) {
          const Square<float> square =
              is_direct ? Square<float>{at(first + start + row, column), 3 * tap_stride, tap_stride}
                        : Square<float>{&room[row * kLanes], 3 * kLanes * kLanes, kLanes * kLanes};
          to_spectrum<Matrix::G, 3>(square, to.at(0, vector, start + row), to.product_stride,
                                    tally);
        }
      }
    }
    return {taps - hn::GetLane(hn::SumOfLanes(DI(), tally.nonzeros)),
            is_moderate(largest_lane(tally.largest))};
  }

  /// Writes or adds the gradient of `count` rows from `first` on.
  void write(int64_t first, int64_t count, int64_t first_vector, int64_t vectors,
             const Spectrum& from, bool adds) const {
    HWY_ALIGN std::array<float, 9 * kLanes> room;
    for (int64_t row = 0; row < count; ++row) {
      for (int64_t vector = 0; vector < vectors; ++vector) {
        const int64_t column = (first_vector + vector) * kLanes;
        const int64_t lanes = std::min(kLanes, columns - column);
        float* to = at(first + row, column);
        const bool is_direct = !adds && lanes == kLanes && column_stride == 1;
        from_spectrum<Matrix::GTransposed, 3>(from.at(0, vector, row), from.product_stride, nullptr,
                                              is_direct
                                                  ? Square<float>{to, 3 * tap_stride, tap_stride}
                                                  : Square<float>{room.data(), 3 * kLanes, kLanes});
        for (int64_t lane = 0; !is_direct && lane < lanes; ++lane) {
#pragma GCC unroll 9
          for (int64_t tap = 0; tap < 9; ++tap) {
            float& value = to[lane * column_stride + tap * tap_stride];
            value = adds ? value + room[tap * kLanes + lane] : room[tap * kLanes + lane];
          }
        }
      }
    }
  }

 private:
  /// Into the order (tap, row, lane).
  void gather(const float* from, int64_t count, int64_t lanes, float* HWY_RESTRICT to) const {
    if (count == kLanes && lanes == kLanes && row_stride == 1) {
      for (int64_t tap = 0; tap < 9; ++tap) {
        transpose(from + tap * tap_stride, column_stride, kLanes, kLanes,
                  to + tap * kLanes * kLanes, kLanes);
      }
      return;
    }
    for (int64_t lane = 0; lane < lanes; ++lane) {
      for (int64_t row = 0; row < count; ++row) {
        const float* kernel = from + lane * column_stride + row * row_stride;
#pragma GCC unroll 9
        for (int64_t tap = 0; tap < 9; ++tap)
          to[(tap * kLanes + row) * kLanes + lane] = kernel[tap * tap_stride];
      }
    }
  }
};

}  // namespace plait::cpu::HWY_NAMESPACE::winograd
HWY_AFTER_NAMESPACE();

#endif
