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
#include <type_traits>

#include "backends/cpu/kernels/convolution/volume.h"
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

/// The polynomial whose coefficients are every second one of `x`, from kFirst up to kEnd.
template <int64_t kFirst, int64_t kEnd>
HWY_INLINE V polynomial(const V* x, float point) {
  if constexpr (kFirst + 2 >= kEnd) {
    return x[kFirst];
  } else {
    return scaled(point, polynomial<kFirst + 2, kEnd>(x, point), x[kFirst]);
  }
}

/// The matrix, of kTo rows and kFrom columns, times a column.
template <Matrix kMatrix, int64_t kFrom, int64_t kTo>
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
    at_both_signs(1, kNear * kNearScale, scaled(kNearScale, polynomial<0, kFrom>(x, kNear2)),
                  polynomial<1, kFrom>(x, kNear2));
    at_both_signs(3, kFar * kFarScale, scaled(kFarScale, polynomial<0, kFrom>(x, kFar2)),
                  polynomial<1, kFrom>(x, kFar2));
    y[5] = x[kFrom - 1];
  } else if constexpr (kMatrix == Matrix::A) {
    y[0] = x[0];
    at_both_signs(1, kNear, polynomial<0, kFrom>(x, kNear2), polynomial<1, kFrom>(x, kNear2));
    at_both_signs(3, kFar, polynomial<0, kFrom>(x, kFar2), polynomial<1, kFrom>(x, kFar2));
    y[5] = x[kFrom - 1];
  } else {
    constexpr bool kIsG = kMatrix == Matrix::GTransposed;
    // For even powers and for odd ones.
    const V near[] = {hn::Add(x[1], x[2]), hn::Sub(x[1], x[2])};
    const V far[] = {hn::Add(x[3], x[4]), hn::Sub(x[3], x[4])};
    y[0] = kIsG ? scaled(kNearScale, near[0], scaled(kFarScale, far[0], scaled(kZeroScale, x[0])))
                : hn::Add(x[0], hn::Add(near[0], far[0]));
    float near_factor = kIsG ? kNearScale : 1;
    float far_factor = kIsG ? kFarScale : 1;
#pragma GCC unroll 4
    for (int64_t i = 1; i < kTo; ++i) {
      near_factor *= kNear;
      far_factor *= kFar;
      y[i] = scaled(
          near_factor, near[i % 2],
          i + 1 < kTo ? scaled(far_factor, far[i % 2]) : scaled(far_factor, far[i % 2], x[5]));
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
    times<kMatrix, kFrom, kTo>(line, columns[j]);
  }
#pragma GCC unroll 6
  for (int64_t i = 0; i < kTo; ++i) {
    V row[kTo];
#pragma GCC unroll 6
    for (int64_t j = 0; j < kFrom; ++j) line[j] = columns[j][i];
    times<kMatrix, kFrom, kTo>(line, row);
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

/// Fewer than kLanes. Calling memcpy would take several times as long.
template <typename T>
HWY_INLINE void copy_lanes(const T* from, int64_t count, T* to) {
  if constexpr (std::is_same_v<T, float>) {
    hn::SafeCopyN(count, D(), from, to);
  } else {
    std::copy_n(from, count, to);
  }
}

/// Tiles are numbered as the places of a Grid are.
struct Tiles {
  int64_t first = 0;
  int64_t count = 0;
};

/// An image, as squares that start at every `step`th pixel of each plane.
struct TiledImage {
  Volume image;
  /// Has a place for each tile.
  Grid grid;
  /// The side of the result's tiles: 4 for 3x3 kernels, and 2 for 5x5 ones.
  int64_t step;
  /// The planes that a window covers.
  int64_t layers = 1;
  /// Where the first square starts.
  Triple origin{};
  /// The channels that are read or written.
  int64_t first_vector = 0;
  int64_t vectors = vectors_for(image.channels);

  int64_t channels() const { return image.channels; }
  Place corner(const Place& tile) const {
    return Place{tile.sample, tile.z, step * tile.y, step * tile.x}.moved(origin);
  }
  /// The squares that lie this many planes further on.
  TiledImage layer(int64_t index) const {
    return {image, grid, step, 1, {origin[0] + index, origin[1], origin[2]}, first_vector, vectors};
  }
  /// With only these channels.
  TiledImage narrowed(int64_t first, int64_t count) const {
    return {image, grid, step, layers, origin, first, count};
  }
  /// One of `count` even slices of all channels.
  TiledImage slice(int64_t index, int64_t count) const {
    const int64_t first = vectors * index / count;
    return narrowed(first, vectors * (index + 1) / count - first);
  }

  /// Calls `body(row, vector, square)` with what lies there, or with a copy in which zeros make up
  /// for missing pixels and channels. With kWrites, the copy is written back.
  template <int64_t kSide, bool kWrites, typename T, class Body>
  HWY_INLINE void for_each_square(Tiles tiles, const Body& body) const {
    const int64_t depth = channels();
    const int64_t height = image.height;
    const int64_t width = image.width;
    HWY_ALIGN std::array<T, kSide * kSide * kLanes> room;
    const Square<T> copy{room.data(), kSide * kLanes, kLanes};
    Place tile = grid.place(tiles.first);
    for (int64_t row = 0; row < tiles.count; ++row) {
      const Place first = corner(tile);
      const int64_t y = first.y;
      const int64_t x = first.x;
      const int64_t rows = image.has_plane(first.z) ? std::min(kSide, height - y) : 0;
      const bool is_inside = y >= 0 && x >= 0 && rows == kSide && x + kSide <= width;
      T* pixel = image.view.data<T>() + image.number(first) * depth;
      for (int64_t vector = 0; vector < vectors; ++vector) {
        const int64_t channel = (first_vector + vector) * kLanes;
        const int64_t lanes = std::min(kLanes, depth - channel);
        const Square<T> place{pixel + channel, width * depth, depth};
        if (is_inside && lanes == kLanes) {
          body(row, vector, place);
          continue;
        }
        if (kWrites) body(row, vector, copy);
        if (!kWrites && (vector == 0 || lanes < kLanes)) room.fill(T{});
        for (int64_t i = std::max<int64_t>(0, -y); i < rows; ++i) {
          for (int64_t j = std::max<int64_t>(0, -x); j < std::min(kSide, width - x); ++j) {
            const T* from = (kWrites ? copy : place).at(i, j);
            T* to = (kWrites ? place : copy).at(i, j);
            lanes == kLanes ? hwy::CopyBytes<kLanes * sizeof(T)>(from, to)
                            : copy_lanes(from, lanes, to);
          }
        }
        if (!kWrites) body(row, vector, copy);
      }
      if (++tile.x == grid.width) tile = grid.place(tiles.first + row + 1);
    }
  }

  /// Calls `body(pixel, count)` for runs of pixels that cover the tiles' squares.
  void for_each_run(Tiles tiles, int64_t side, FunctionRef<void(int64_t, int64_t)> body) const {
    const int64_t height = image.height;
    const int64_t width = image.width;
    for (int64_t tile = tiles.first; tile < tiles.first + tiles.count;) {
      const Place place = grid.place(tile);
      const int64_t count = std::min(tiles.first + tiles.count - tile, grid.width - place.x);
      const auto [sample, z, y, x] = corner(place);
      const Place start{sample, z, std::max<int64_t>(y, 0), std::max<int64_t>(x, 0)};
      const int64_t pixels = std::min(width, x + step * (count - 1) + side) - start.x;
      const int64_t rows = image.has_plane(z) ? std::min(height, y + side) - start.y : 0;
      const int64_t first = image.number(start);
      if (pixels == width && rows > 0) body(first, rows * width);
      for (int64_t row = 0; pixels < width && row < rows; ++row) body(first + row * width, pixels);
      tile += count;
    }
  }

  void announce(Tiles tiles, int64_t side, Upcoming& upcoming) const {
    if (vectors < vectors_for(channels())) return;
    const int64_t bytes = channels() * itemsize(image.view.dtype);
    for_each_run(tiles, side, [&](int64_t pixel, int64_t count) {
      upcoming.add(image.view.bytes() + pixel * bytes, count * bytes);
    });
  }

  /// These tiles: 6x6 squares by B', or 4x4 ones by A. For each square it calls
  /// `note(row, vector, square, largest magnitudes)`.
  template <Matrix kMatrix, class Note>
  HWY_INLINE void read(Tiles tiles, const Spectrum& to, const Note& note) const {
    constexpr int64_t kSide = kMatrix == Matrix::A ? 4 : 6;
    with_element([&]<typename T>() HWY_ATTR {
      for_each_square<kSide, false, T>(
          tiles, [&](int64_t row, int64_t vector, Square<T> square) HWY_ATTR {
            Tally tally = empty_tally();
            to_spectrum<kMatrix, kSide>(square, to.at(0, vector, row), to.product_stride, tally);
            note(row, vector, square, tally.largest);
          });
    });
    for (int64_t vector = 0; vector < vectors; ++vector) to.clear_after(tiles.count, vector);
  }

  /// Of one 6x6 square, each the largest among the layers.
  auto pixel_magnitudes(int64_t tile) const {
    constexpr int64_t kSide = 6;
    VI lanes[kSide * kSide] = {};
    for (int64_t index = 0; index < layers; ++index) {
      with_element([&]<typename T>() HWY_ATTR {
        layer(index).for_each_square<kSide, false, T>(
            {tile, 1}, [&](int64_t /*row*/, int64_t /*vector*/, Square<T> square) HWY_ATTR {
              for (int64_t i = 0; i < kSide; ++i) {
                for (int64_t j = 0; j < kSide; ++j) {
                  VI& pixel = lanes[i * kSide + j];
                  pixel = hn::Max(pixel, magnitudes(load_widened(D(), square.at(i, j))));
                }
              }
            });
      });
    }
    std::array<std::array<float, kSide>, kSide> pixels;
    for (int64_t i = 0; i < kSide * kSide; ++i)
      pixels[i / kSide][i % kSide] = largest_lane(lanes[i]);
    return pixels;
  }

  /// `bias` is null, or has whole vectors.
  void write(Tiles tiles, const Spectrum& from, const float* bias) const {
    with_element([&]<typename T>() HWY_ATTR {
      step == 4 ? write_as<4, T>(tiles, from, bias) : write_as<2, T>(tiles, from, bias);
    });
  }

 private:
  template <int64_t kSide, typename T>
  void write_as(Tiles tiles, const Spectrum& from, const float* bias) const {
    for_each_square<kSide, true, T>(
        tiles, [&](int64_t row, int64_t vector, Square<T> square) HWY_ATTR {
          from_spectrum<Matrix::ATransposed, kSide>(
              from.at(0, vector, row), from.product_stride,
              bias == nullptr ? nullptr : bias + (first_vector + vector) * kLanes, square);
        });
  }

  template <class Body>
  HWY_INLINE void with_element(const Body& body) const {
    if (image.view.dtype == DType::BFloat16) return body.template operator()<BFloat16>();
    body.template operator()<float>();
  }
};

/// One plane of a float32 weight as a matrix of square kernels, in any order of its memory.
struct Kernels {
  float* data = nullptr;
  /// 3 or 5.
  int64_t side = 0;
  int64_t rows = 0;
  int64_t columns = 0;
  int64_t row_stride = 0;
  int64_t column_stride = 0;
  /// Negative for mirrored kernels, whose `data` is then their last tap.
  int64_t tap_stride = 0;

  float* at(int64_t row, int64_t column) const {
    return data + row * row_stride + column * column_stride;
  }
  /// The plane that lies this many further on.
  Kernels layer(int64_t index) const {
    Kernels other = *this;
    other.data += index * side * side * tap_stride;
    return other;
  }

  void announce(int64_t first, int64_t count, int64_t first_vector, int64_t vectors,
                Upcoming& upcoming) const {
    count = std::min(count, rows - first);
    const int64_t width = std::min(vectors * kLanes, columns - first_vector * kLanes);
    const float* corner =
        at(first, first_vector * kLanes) + std::min<int64_t>(0, (side * side - 1) * tap_stride);
    const bool along_rows = column_stride < row_stride;
    const int64_t bytes =
        (along_rows ? width * column_stride : count * row_stride) * itemsize(DType::Float32);
    const int64_t taps = std::abs(tap_stride) == 1 ? 1 : side * side;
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
    return side == 3 ? read_as<3>(first, count, first_vector, vectors, to)
                     : read_as<5>(first, count, first_vector, vectors, to);
  }

  /// Writes or adds the gradient of `count` rows of 3x3 kernels from `first` on.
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
  template <int64_t kSide>
  WeightNote read_as(int64_t first, int64_t count, int64_t first_vector, int64_t vectors,
                     const Spectrum& to) const {
    Tally tally = empty_tally();
    int64_t taps = 0;
    HWY_ALIGN std::array<float, kLanes * kSide * kSide * kLanes> room;
    for (int64_t vector = 0; vector < vectors; ++vector) {
      const int64_t column = (first_vector + vector) * kLanes;
      const int64_t lanes = std::min(kLanes, columns - column);
      for (int64_t start = 0; start < count; start += kLanes) {
        const int64_t present = std::min(kLanes, rows - first - start);
        const bool is_whole = present == kLanes && lanes == kLanes;
        const bool is_direct = is_whole && column_stride == 1;
        taps += kSide * kSide * present * lanes;
        if (!is_whole) room.fill(0);
        if (!is_direct) gather<kSide>(at(first + start, column), present, lanes, room.data());
        for (int64_t row = 0; row < kLanes; ++row) {
          const Square<float> square =
              is_direct
                  ? Square<float>{at(first + start + row, column), kSide * tap_stride, tap_stride}
                  : Square<float>{&room[row * kLanes], kSide * kLanes * kLanes, kLanes * kLanes};
          to_spectrum<Matrix::G, kSide>(square, to.at(0, vector, start + row), to.product_stride,
                                        tally);
        }
      }
    }
    return {taps - hn::GetLane(hn::SumOfLanes(DI(), tally.nonzeros)),
            is_moderate(largest_lane(tally.largest))};
  }

  /// Into the order (tap, row, lane).
  template <int64_t kSide>
  void gather(const float* from, int64_t count, int64_t lanes, float* HWY_RESTRICT to) const {
    if (count == kLanes && lanes == kLanes && row_stride == 1) {
      for (int64_t tap = 0; tap < kSide * kSide; ++tap) {
        transpose(from + tap * tap_stride, column_stride, kLanes, kLanes,
                  to + tap * kLanes * kLanes, kLanes);
      }
      return;
    }
    for (int64_t lane = 0; lane < lanes; ++lane) {
      for (int64_t row = 0; row < count; ++row) {
        const float* kernel = from + lane * column_stride + row * row_stride;
#pragma GCC unroll 9
        for (int64_t tap = 0; tap < kSide * kSide; ++tap)
          to[(tap * kLanes + row) * kLanes + lane] = kernel[tap * tap_stride];
      }
    }
  }
};

}  // namespace plait::cpu::HWY_NAMESPACE::winograd
HWY_AFTER_NAMESPACE();

#endif
