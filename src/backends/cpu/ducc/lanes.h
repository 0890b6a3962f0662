#pragma once

// Moves a group of lines between an array and a buffer of vectors, in which each has a lane.

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstring>
#include <span>
#include <utility>

#include "backends/cpu/ducc/vector.h"

#if defined(__AVX2__)
#include <immintrin.h>
#endif

namespace plait::cpu::ducc {

/// Bit `i` stands for lane `i`. Bits beyond the last lane do not count.
using LaneMask = uint32_t;

constexpr LaneMask first_lanes(int64_t count) {
  return static_cast<LaneMask>((uint64_t{1} << count) - 1);
}

template <typename T>
Vector<T> load(const T* from) {
  Vector<T> vector;
  std::memcpy(&vector, from, sizeof(vector));
  return vector;
}

template <typename T>
void store(T* to, Vector<T> vector) {
  std::memcpy(to, &vector, sizeof(vector));
}

// Neither `load_some` nor `store_some` touches the memory of the other lanes.

#if defined(__AVX512F__)

inline Vector<float> load_some(const float* from, LaneMask mask, Vector<float> others) {
  return _mm512_mask_loadu_ps(others, static_cast<__mmask16>(mask), from);
}
inline Vector<double> load_some(const double* from, LaneMask mask, Vector<double> others) {
  return _mm512_mask_loadu_pd(others, static_cast<__mmask8>(mask), from);
}
inline void store_some(float* to, LaneMask mask, Vector<float> vector) {
  _mm512_mask_storeu_ps(to, static_cast<__mmask16>(mask), vector);
}
inline void store_some(double* to, LaneMask mask, Vector<double> vector) {
  _mm512_mask_storeu_pd(to, static_cast<__mmask8>(mask), vector);
}

#else

template <typename T>
Vector<T> load_some(const T* from, LaneMask mask, Vector<T> others) {
  for (int lane = 0; lane < kLanes<T>; ++lane) {
    if ((mask >> lane & 1U) != 0) others[lane] = from[lane];
  }
  return others;
}

template <typename T>
void store_some(T* to, LaneMask mask, Vector<T> vector) {
  for (int lane = 0; lane < kLanes<T>; ++lane) {
    if ((mask >> lane & 1U) != 0) to[lane] = vector[lane];
  }
}

#if defined(__AVX2__)
inline Vector<float> load_some(const float* from, LaneMask mask, Vector<float> others) {
  const __m256i signs = _mm256_sllv_epi32(_mm256_set1_epi32(static_cast<int>(mask)),
                                          _mm256_setr_epi32(31, 30, 29, 28, 27, 26, 25, 24));
  return _mm256_blendv_ps(others, _mm256_maskload_ps(from, signs), _mm256_castsi256_ps(signs));
}
#endif

#endif

/// Alternates the lanes of the lower or the upper halves of two vectors.
template <int kHalf, typename V, int... kLane>
V zip(V a, V b, std::integer_sequence<int, kLane...> /*lanes*/) {
  constexpr int kCount = sizeof...(kLane);
  return __builtin_shufflevector(a, b, (kHalf * kCount / 2 + kLane / 2 + kLane % 2 * kCount)...);
}

/// The even or the odd lanes of two vectors.
template <int kParity, typename V, int... kLane>
V unzip(V a, V b, std::integer_sequence<int, kLane...> /*lanes*/) {
  return __builtin_shufflevector(a, b, (2 * kLane + kParity)...);
}

/// Lines that are evenly spaced.
struct LineRun {
  int64_t offset;
  int count;
};

/// The lines on one side of a transform. Distances count real numbers.
template <typename T>
struct Lines {
  T* data;
  /// 1 for real elements, and 2 for complex ones.
  int width;
  /// The elements of a line, and the distance between them.
  int64_t size;
  int64_t step;
  /// The distance between the lines of a run.
  int64_t spacing;

  bool are_dense() const { return step == width || size == 1; }
};

/// At most as many lines as there are lanes. In the buffer, a complex element is two vectors.
template <typename T>
class LineGroup {
 public:
  using V = Vector<T>;

  LineGroup(const Lines<T>& lines, std::span<const LineRun> runs) : lines_(lines) {
    if (lines.are_dense()) {
      // Spare lanes repeat the last line.
      T* start = nullptr;
      for (const LineRun& run : runs) {
        for (int line = 0; line < run.count; ++line) {
          starts_[parts_++] = start = lines.data + run.offset + line * lines.spacing;
        }
      }
      std::fill(starts_.begin() + parts_, starts_.end(), start);
      return;
    }
    int skipped = 0;
    for (const LineRun& run : runs) {
      const int together = lines.spacing == lines.width ? run.count : 1;
      for (int line = 0; line < run.count; line += together, ++parts_) {
        starts_[parts_] = lines.data + run.offset + line * lines.spacing - skipped;
        masks_[parts_] = first_lanes(int64_t{together} * lines.width) << skipped;
        skipped += together * lines.width;
      }
    }
  }

  /// The buffer needs room for `kLanes` more vectors than it gets.
  void gather(V* buffer) const {
    if (lines_.are_dense()) return gather_dense(buffer);
    if (lines_.width == 1) return gather_across<1>(buffer);
    gather_across<2>(buffer);
  }

  /// Multiplies the even and the odd vectors by a factor each. The buffer needs the same room.
  void scatter(const V* buffer, T even, T odd) const {
    if (lines_.are_dense()) return scatter_dense(buffer, even, odd);
    if (lines_.width == 1) return scatter_across<1>(buffer, even, odd);
    scatter_across<2>(buffer, even, odd);
  }

 private:
  static constexpr int kCount = kLanes<T>;
  static constexpr std::make_integer_sequence<int, kCount> kEach{};
  using Square = std::array<V, kCount>;

  [[gnu::always_inline]] static void transpose(Square& square) {
#pragma GCC unroll 4
    for (int round = 1; round < kCount; round *= 2) {
      Square zipped;
#pragma GCC unroll 8
      for (int i = 0; i < kCount / 2; ++i) {
        zipped[2 * i] = zip<0>(square[i], square[i + kCount / 2], kEach);
        zipped[2 * i + 1] = zip<1>(square[i], square[i + kCount / 2], kEach);
      }
#pragma GCC unroll 16
      for (int i = 0; i < kCount; ++i) square[i] = zipped[i];
    }
  }

  void gather_dense(V* buffer) const {
    const int64_t numbers = lines_.size * lines_.width;
    for (int64_t first = 0; first < numbers; first += kCount) {
      Square square;
      if (first + kCount <= numbers) {
#pragma GCC unroll 16
        for (int i = 0; i < kCount; ++i) square[i] = load(starts_[i] + first);
      } else {
        const LaneMask rest = first_lanes(numbers - first);
#pragma GCC unroll 16
        for (int i = 0; i < kCount; ++i) square[i] = load_some(starts_[i] + first, rest, V{});
      }
      transpose(square);
#pragma GCC unroll 16
      for (int i = 0; i < kCount; ++i) buffer[first + i] = square[i];
    }
  }

  void scatter_dense(const V* buffer, T even, T odd) const {
    const int64_t numbers = lines_.size * lines_.width;
    for (int64_t first = 0; first < numbers; first += kCount) {
      Square square;
#pragma GCC unroll 16
      for (int i = 0; i < kCount; ++i) square[i] = buffer[first + i] * (i % 2 == 0 ? even : odd);
      transpose(square);
      // Spare lanes come first, so that the last line overwrites them.
      if (first + kCount <= numbers) {
#pragma GCC unroll 16
        for (int i = kCount - 1; i >= 0; --i) store(starts_[i] + first, square[i]);
      } else {
        const LaneMask rest = first_lanes(numbers - first);
#pragma GCC unroll 16
        for (int i = kCount - 1; i >= 0; --i) store_some(starts_[i] + first, rest, square[i]);
      }
    }
  }

  template <int kWidth>
  void gather_across(V* buffer) const {
    const bool is_whole = masks_[0] == first_lanes(int64_t{kWidth} * kCount);
    const int64_t size = lines_.size;
    const int64_t step = lines_.step;
    for (int64_t i = 0; i < size; ++i) {
      V low{};
      V high{};
      if (is_whole) {
        low = load(starts_[0] + i * step);
        if (kWidth == 2) high = load(starts_[0] + i * step + kCount);
      } else {
        for (int part = 0; part < parts_; ++part) {
          const T* from = starts_[part] + i * step;
          low = load_some(from, masks_[part], low);
          if (kWidth == 2) high = load_some(from + kCount, masks_[part] >> kCount, high);
        }
      }
      buffer[kWidth * i] = kWidth == 2 ? unzip<0>(low, high, kEach) : low;
      if (kWidth == 2) buffer[2 * i + 1] = unzip<1>(low, high, kEach);
    }
  }

  template <int kWidth>
  void scatter_across(const V* buffer, T even, T odd) const {
    const bool is_whole = masks_[0] == first_lanes(int64_t{kWidth} * kCount);
    const int64_t size = lines_.size;
    const int64_t step = lines_.step;
    for (int64_t i = 0; i < size; ++i) {
      const V real = buffer[kWidth * i] * even;
      const V imaginary = kWidth == 2 ? buffer[2 * i + 1] * odd : V{};
      const V low = kWidth == 2 ? zip<0>(real, imaginary, kEach) : real;
      const V high = zip<1>(real, imaginary, kEach);
      if (is_whole) {
        store(starts_[0] + i * step, low);
        if (kWidth == 2) store(starts_[0] + i * step + kCount, high);
      } else {
        for (int part = 0; part < parts_; ++part) {
          T* to = starts_[part] + i * step;
          store_some(to, masks_[part], low);
          if (kWidth == 2) store_some(to + kCount, masks_[part] >> kCount, high);
        }
      }
    }
  }

  const Lines<T>& lines_;
  /// Dense lines are a part each. Otherwise a part is some neighbours, whose first elements are
  /// the masked numbers after its start.
  int parts_ = 0;
  std::array<T*, kCount> starts_{};
  std::array<LaneMask, kCount> masks_{};
};

/// The same for one line, whose buffer holds plain numbers.
template <typename T>
class SingleLine {
 public:
  SingleLine(const Lines<T>& lines, std::span<const LineRun> runs)
      : lines_(lines), start_(lines.data + runs[0].offset) {}

  void gather(T* buffer) const {
    if (lines_.are_dense()) {
      std::copy_n(start_, lines_.size * lines_.width, buffer);
      return;
    }
    for (int64_t i = 0; i < lines_.size; ++i) {
      buffer[i * lines_.width] = start_[i * lines_.step];
      if (lines_.width == 2) buffer[2 * i + 1] = start_[i * lines_.step + 1];
    }
  }

  void scatter(const T* buffer, T even, T odd) const {
    int64_t i = 0;
    if (lines_.are_dense()) {
      const Vector<T> factors = zip<0>(even - Vector<T>{}, odd - Vector<T>{},
                                       std::make_integer_sequence<int, kLanes<T>>());
      const int64_t numbers = lines_.size * lines_.width;
      for (; i + kLanes<T> <= numbers; i += kLanes<T>)
        store(start_ + i, load(buffer + i) * factors);
      i /= lines_.width;
    }
    for (; i < lines_.size; ++i) {
      start_[i * lines_.step] = buffer[i * lines_.width] * even;
      if (lines_.width == 2) start_[i * lines_.step + 1] = buffer[2 * i + 1] * odd;
    }
  }

 private:
  const Lines<T>& lines_;
  T* start_;
};

}  // namespace plait::cpu::ducc
