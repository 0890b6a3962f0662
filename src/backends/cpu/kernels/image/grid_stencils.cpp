// Plain loops over a run of points, without branches, which the compiler vectorizes.

#include "backends/cpu/kernels/image/grid_stencils.h"

#include <algorithm>
#include <cmath>

#include "backends/cpu/simd/typed_dispatch.h"
#include "ops/attributes/resampling.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/kernels/image/grid_stencils.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace plait::cpu::HWY_NAMESPACE {
namespace {

using Outside = GridSampleAttributes::Outside;

/// Loops cover whole runs, whose spare points lie at the centre.
constexpr int64_t kRun = Stencils<float>::kRun;
template <typename T>
using Run = std::array<T, kRun>;

/// Stays negative whatever valid offsets are added, and three of them do not overflow.
constexpr int64_t kOutside = -(int64_t{1} << 61);

/// The taps along one axis.
template <typename T>
class Axis {
 public:
  Axis(const GridSampleAttributes& attributes, int64_t size, int64_t stride, Run<T> positions)
      : outside_(attributes.outside),
        size_(size),
        stride_(stride),
        last_(static_cast<T>(size - 1)),
        span_(static_cast<T>(attributes.span(size))),
        origin_(static_cast<T>(attributes.origin())) {
    Run<T> slope;
    slope.fill(span_ / 2);
    for (T& position : positions) position = (position + 1) * (span_ / 2) + origin_;
    if (attributes.taps < 4) bring_inside(positions, slope);
    Run<T> before;
    for (int64_t i = 0; i < kRun; ++i) {
      before[i] = attributes.taps == 1 ? std::rint(positions[i]) : std::floor(positions[i]);
    }
    for (int64_t tap = 0; tap < attributes.taps; ++tap) {
      Run<T> places = before;
      for (T& place : places) place += static_cast<T>(attributes.taps == 4 ? tap - 1 : tap);
      Run<T> unused = slope;
      if (attributes.taps == 4) bring_inside(places, unused);
      find_offsets(places, offsets[tap]);
    }
    if (attributes.taps == 1) {
      weights[0].fill(1);
      slopes[0].fill(0);
    }
    for (int64_t i = 0; attributes.taps == 2 && i < kRun; ++i) {
      weights[1][i] = positions[i] - before[i];
      weights[0][i] = 1 - weights[1][i];
      slopes[0][i] = -slope[i];
      slopes[1][i] = slope[i];
    }
    for (int64_t i = 0; attributes.taps == 4 && i < kRun; ++i) {
      constexpr T kA = kCubicSharpness;
      const T fraction = positions[i] - before[i];
      weights[0][i] = far_cubic_weight(1 + fraction, kA);
      weights[1][i] = near_cubic_weight(fraction, kA);
      weights[2][i] = near_cubic_weight(1 - fraction, kA);
      weights[3][i] = far_cubic_weight(2 - fraction, kA);
      slopes[0][i] = slope[i] * far_cubic_slope(1 + fraction, kA);
      slopes[1][i] = slope[i] * near_cubic_slope(fraction, kA);
      slopes[2][i] = -slope[i] * near_cubic_slope(1 - fraction, kA);
      slopes[3][i] = -slope[i] * far_cubic_slope(2 - fraction, kA);
    }
  }

  std::array<Run<int64_t>, 4> offsets;
  std::array<Run<T>, 4> weights;
  std::array<Run<T>, 4> slopes;

 private:
  /// NaN goes to 0. `slope` follows the position's derivative.
  HWY_NOINLINE void bring_inside(Run<T>& HWY_RESTRICT positions, Run<T>& HWY_RESTRICT slope) const {
    if (outside_ == Outside::Zeros) return;
    const T last = last_;
    const T span = span_;
    const T origin = origin_;
    if (outside_ == Outside::Reflection && span > 0) {
      Run<T> phases;
      int is_far = 0;
      for (int64_t i = 0; i < kRun; ++i) {
        phases[i] = positions[i] - origin;
        is_far |= int{std::abs(phases[i]) >= 2 * span};
      }
      for (int64_t i = 0; is_far != 0 && i < kRun; ++i) phases[i] = std::fmod(phases[i], 2 * span);
      for (int64_t i = 0; i < kRun; ++i) {
        const bool is_inside = std::min(positions[i], last - positions[i]) > 0;
        const T phase = phases[i] + (phases[i] < 0 ? 2 * span : 0);
        const T reflected = (phase > span ? 2 * span - phase : phase) + origin;
        slope[i] *= is_inside ? 1 : (phase > span ? -1 : 1);
        positions[i] = is_inside ? positions[i] : reflected;
      }
    }
    for (int64_t i = 0; i < kRun; ++i) {
      slope[i] = std::min(positions[i], last - positions[i]) > 0 ? slope[i] : 0;
      positions[i] = positions[i] > 0 ? std::min(positions[i], last) : 0;
    }
  }

  void find_offsets(const Run<T>& places, Run<int64_t>& HWY_RESTRICT found) const {
    for (int64_t i = 0; i < kRun; ++i) {
      const T place = std::min(places[i], last_ - places[i]) >= 0 ? places[i] : -1;
      // `last_` may have been rounded up.
      const int64_t index = std::min(static_cast<int64_t>(place), size_ - 1);
      found[i] = index < 0 ? kOutside : index * stride_;
    }
  }

  Outside outside_;
  int64_t size_;
  int64_t stride_;
  T last_;
  T span_;
  T origin_;
};

template <typename T>
HWY_INLINE void multiply(Run<T>& product, const Run<T>& a, const Run<T>& b) {
#pragma omp simd
  for (int64_t i = 0; i < kRun; ++i) product[i] = a[i] * b[i];
}

template <typename T>
void place_points(Stencils<T>& stencils, const GridSampleAttributes& attributes,
                  const Layout& input, const T* coordinates, bool with_slopes) {
  const int64_t rank = input.rank() - 2;
  // The next run's points, which the scattered reads in between would keep the processor from
  // guessing.
  constexpr int64_t kLineElements = 64 / sizeof(T);
  for (int64_t i = 0; i < kRun * rank; i += kLineElements)
    __builtin_prefetch(coordinates + kRun * rank + i);
  stencils.taps = 1;
  stencils.offsets[0].fill(0);
  stencils.weights[0].fill(1);
  for (int64_t d = 0; d < rank; ++d) {
    Run<T> along;
    if (rank == 2 && stencils.points == kRun) {
      for (int64_t i = 0; i < kRun; ++i) along[i] = coordinates[2 * i + d];
    } else {
      for (int64_t i = 0; i < kRun; ++i)
        along[i] = i < stencils.points ? coordinates[i * rank + d] : 0;
    }
    const Axis<T> axis(attributes, input.shape[rank + 1 - d], input.strides[rank + 1 - d], along);
    // From the last, so that the taps so far are overwritten after their last use.
    for (int64_t tap = stencils.taps * attributes.taps; tap-- > 0;) {
      const int64_t earlier = tap % stencils.taps;
      const int64_t own = tap / stencils.taps;
#pragma omp simd
      for (int64_t i = 0; i < kRun; ++i) {
        stencils.offsets[tap][i] = stencils.offsets[earlier][i] + axis.offsets[own][i];
      }
      for (int64_t by = 0; with_slopes && by <= d; ++by) {
        multiply(stencils.slopes[by][tap],
                 (by < d ? stencils.slopes[by] : stencils.weights)[earlier],
                 (by < d ? axis.weights : axis.slopes)[own]);
      }
      multiply(stencils.weights[tap], stencils.weights[earlier], axis.weights[own]);
    }
    stencils.taps *= attributes.taps;
  }
  for (int64_t tap = 0; tap < stencils.taps; ++tap) {
    for (int64_t i = 0; i < kRun; ++i) {
      stencils.is_inside[tap][i] = stencils.offsets[tap][i] >= 0;
      stencils.offsets[tap][i] = std::max<int64_t>(stencils.offsets[tap][i], 0);
    }
  }
}

template <typename T>
void sample_points(const Stencils<T>& stencils, const T* plane, T* results, int64_t stride) {
  // All are fetched first, since a vector that is loaded straight after its lanes were stored
  // waits.
  typename Stencils<T>::template ByTap<T> values;
  for (int64_t tap = 0; tap < stencils.taps; ++tap) {
#pragma GCC unroll 64
    for (int64_t i = 0; i < kRun; ++i) values[tap][i] = plane[stencils.offsets[tap][i]];
  }
  Run<T> sums{};
  for (int64_t tap = 0; tap < stencils.taps; ++tap) {
    for (int64_t i = 0; i < kRun; ++i) {
      const T value = values[tap][i];
      sums[i] += stencils.weights[tap][i] * (stencils.is_inside[tap][i] != 0 ? value : 0);
    }
  }
  for (int64_t i = 0; i < stencils.points; ++i) results[i * stride] = sums[i];
}

PLAIT_INSTANTIATE_FLOATS(place_points)
PLAIT_INSTANTIATE_FLOATS(sample_points)

}  // namespace
}  // namespace plait::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace plait::cpu {
namespace {

PLAIT_EXPORT_FLOATS(place_points)
PLAIT_EXPORT_FLOATS(sample_points)

}  // namespace

template <typename T>
void Stencils<T>::place(const GridSampleAttributes& attributes, const Layout& input,
                        const T* coordinates, int64_t count, bool with_slopes) {
  points = count;
  dispatched_place_points<T>()(*this, attributes, input, coordinates, with_slopes);
}

template <typename T>
void Stencils<T>::sample(const T* plane, T* results, int64_t stride) const {
  dispatched_sample_points<T>()(*this, plane, results, stride);
}

template struct Stencils<float>;
template struct Stencils<double>;

}  // namespace plait::cpu
#endif
