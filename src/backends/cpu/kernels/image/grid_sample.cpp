#include "ops/attributes/grid_sample.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "backends/cpu/kernels/channel_order.h"
#include "backends/cpu/kernels/kernels.h"
#include "backends/cpu/kernels/staging.h"
#include "backends/cpu/runtime/threads.h"
#include "core/dispatch.h"
#include "ops/attributes/resampling.h"

namespace plait::cpu {
namespace {

using Outside = GridSampleAttributes::Outside;

/// Finds the elements that a point reads, as the product of `kTaps` along each of `kRank` axes.
template <typename T, int kRank, int kTaps>
class Stencil {
 public:
  static constexpr int kSize = kTaps * kTaps * (kRank == 3 ? kTaps : 1);

  Stencil(const GridSampleAttributes& attributes, const TensorView& input)
      : outside_(attributes.outside), origin_(static_cast<T>(attributes.origin())) {
    for (int d = 0; d < kRank; ++d) {
      const int64_t size = input.shape[kRank + 1 - d];
      axes_[d] = {size, input.strides[kRank + 1 - d], static_cast<T>(size - 1),
                  static_cast<T>(attributes.span(size))};
    }
  }

  void place(const T* point) {
    for (int d = 0; d < kRank; ++d) place(axes_[d], point[d]);
  }

  /// From the channel's first element; negative outside the input.
  int64_t offset(int tap) const {
    int64_t sum = 0;
    for (int d = 0; d < kRank; ++d, tap /= kTaps) sum += axes_[d].offsets[tap % kTaps];
    return sum;
  }
  /// The tap's weight, or its derivative by one coordinate.
  T weight(int tap, int coordinate = -1) const {
    T product = 1;
    for (int d = 0; d < kRank; ++d, tap /= kTaps) {
      product *= (d == coordinate ? axes_[d].slopes : axes_[d].weights)[tap % kTaps];
    }
    return product;
  }

 private:
  /// Stays negative whatever valid offsets are added, and three of them do not overflow.
  static constexpr int64_t kOutside = -(int64_t{1} << 61);

  struct Axis {
    int64_t size = 0;
    int64_t stride = 0;
    T last = 0;
    T span = 0;
    std::array<int64_t, kTaps> offsets{};
    std::array<T, kTaps> weights{};
    std::array<T, kTaps> slopes{};
  };

  /// NaN goes to 0. `slope` follows the position's derivative.
  T brought_inside(const Axis& axis, T position, T& slope) const {
    if (outside_ == Outside::Zeros || (position > 0 && position < axis.last)) return position;
    if (outside_ == Outside::Reflection && axis.span > 0) {
      T phase = std::fmod(position - origin_, 2 * axis.span);
      if (phase < 0) phase += 2 * axis.span;
      if (phase > axis.span) slope = -slope;
      position = (phase > axis.span ? 2 * axis.span - phase : phase) + origin_;
      if (position > 0 && position < axis.last) return position;
    }
    slope = 0;
    return position > 0 ? axis.last : 0;
  }

  static int64_t offset_of(const Axis& axis, T position) {
    // Without branches, which a rough grid would leave to chance.
    const auto is_inside = static_cast<int64_t>(int{position >= 0} & int{position <= axis.last});
    const T clamped = std::min(std::max(T{0}, position), axis.last);
    // `last` may have been rounded up.
    return std::min(static_cast<int64_t>(clamped), axis.size - 1) * axis.stride +
           (kOutside & (is_inside - 1));
  }

  [[gnu::always_inline]] void place(Axis& axis, T coordinate) const {
    T slope = axis.span / 2;
    T position = (coordinate + 1) * slope + origin_;
    if constexpr (kTaps < 4) position = brought_inside(axis, position, slope);
    const T before = std::floor(position);
    const T fraction = position - before;
    if constexpr (kTaps == 1) {
      axis.offsets = {offset_of(axis, std::rint(position))};
      axis.weights = {1};
    } else if constexpr (kTaps == 2) {
      axis.offsets = {offset_of(axis, before), offset_of(axis, before + 1)};
      axis.weights = {1 - fraction, fraction};
      axis.slopes = {-slope, slope};
    } else {
      constexpr T kA = kCubicSharpness;
      T unused = 0;
      for (int tap = 0; tap < kTaps; ++tap) {
        axis.offsets[tap] = offset_of(axis, brought_inside(axis, before + T(tap - 1), unused));
      }
      axis.weights = {far_cubic_weight(1 + fraction, kA), near_cubic_weight(fraction, kA),
                      near_cubic_weight(1 - fraction, kA), far_cubic_weight(2 - fraction, kA)};
      axis.slopes = {
          slope * far_cubic_slope(1 + fraction, kA), slope * near_cubic_slope(fraction, kA),
          -slope * near_cubic_slope(1 - fraction, kA), -slope * far_cubic_slope(2 - fraction, kA)};
    }
  }

  Outside outside_;
  T origin_;
  /// In the order of the grid's coordinates.
  std::array<Axis, kRank> axes_{};
};

/// Calls `body.operator()<T, kRank, kTaps>()`.
template <typename Body>
void dispatch_stencil(const GridSampleAttributes& attributes, const TensorView& input, Body body) {
  dispatch_float(input.dtype, [&]<typename T>() {
    const bool is_flat = input.rank() == 4;
    if (attributes.taps == 4) {
      body.template operator()<T, 2, 4>();
    } else if (attributes.taps == 2) {
      is_flat ? body.template operator()<T, 2, 2>() : body.template operator()<T, 3, 2>();
    } else {
      is_flat ? body.template operator()<T, 2, 1>() : body.template operator()<T, 3, 1>();
    }
  });
}

DType staged_dtype(const TensorView& tensor) { return compute_dtype(tensor.dtype); }

int64_t points_per_image(const TensorView& grid) {
  return grid.numel() / grid.shape[0] / grid.shape.back();
}

void grid_sample(const GridSampleAttributes& attributes, ViewSpan inputs, ViewSpan outputs) {
  const DType dtype = staged_dtype(inputs[0]);
  const StagedInput input(inputs[0], dtype, nearest_order(inputs[0]));
  const StagedInput grid(inputs[1], dtype);
  const StagedOutput output(outputs[0], dtype, nearest_order(outputs[0]));
  const int64_t channels = inputs[0].shape[1];
  const int64_t points = points_per_image(inputs[1]);
  const Dims& from = input.view().strides;
  const Dims& to = output.view().strides;
  dispatch_stencil(attributes, inputs[0], [&]<typename T, int kRank, int kTaps>() {
    constexpr int kSize = Stencil<T, kRank, kTaps>::kSize;
    const auto sample = [&](int64_t begin, int64_t end) {
      Stencil<T, kRank, kTaps> stencil(attributes, input.view());
      const T* coordinates = grid.data<T>();
      const T* images = input.data<T>();
      const int64_t channel_stride = from[1];
      T* results = output.data<T>();
      for (int64_t i = begin, image = begin / points, point = begin % points; i < end; ++i) {
        stencil.place(coordinates + i * kRank);
        // Taps outside read a zero that stays where it is, since no weight would cancel a NaN.
        static constexpr T kZero = 0;
        std::array<const T*, kSize> sources;
        std::array<int64_t, kSize> steps;
        std::array<T, kSize> weights;
#pragma GCC unroll 16
        for (int tap = 0; tap < kSize; ++tap) {
          const int64_t offset = stencil.offset(tap);
          const int64_t inside = ~(offset >> 63);
          const std::array choices = {&kZero, images + image * from[0] + (offset & inside)};
          sources[tap] = choices[inside & 1];
          steps[tap] = channel_stride & inside;
          weights[tap] = stencil.weight(tap);
        }
        T* result = results + image * to[0] + point * to.back();
        for (int64_t c = 0; c < channels; ++c, result += to[1]) {
          T sum = 0;
          for (int tap = 0; tap < kSize; ++tap) sum += weights[tap] * sources[tap][c * steps[tap]];
          *result = sum;
        }
        if (++point == points) {
          point = 0;
          ++image;
        }
      }
    };
    parallel_for(inputs[0].shape[0] * points, grain_for((channels + 4) * kSize), sample);
  });
  output.commit();
}

/// One thread takes a whole image, so that its sums have one order.
void grid_sample_backward(const GridSampleBackwardAttributes& attributes, ViewSpan inputs,
                          ViewSpan outputs) {
  const DType dtype = staged_dtype(inputs[1]);
  const Order order = nearest_order(inputs[1]);
  const StagedInput grad(inputs[0], dtype, nearest_order(inputs[0]));
  const StagedInput input(inputs[1], dtype, order);
  const StagedInput grid(inputs[2], dtype);
  const StagedOutput input_grad(outputs[0], dtype, order);
  const StagedOutput grid_grad(outputs[1], dtype);
  fill(input_grad.view(), 0);
  const int64_t channels = inputs[1].shape[1];
  const int64_t points = points_per_image(inputs[2]);
  const Dims& from = input.view().strides;
  const Dims& to = grad.view().strides;
  dispatch_stencil(attributes.forward, inputs[1], [&]<typename T, int kRank, int kTaps>() {
    constexpr int kSize = Stencil<T, kRank, kTaps>::kSize;
    const auto differentiate = [&](int64_t begin, int64_t end) {
      Stencil<T, kRank, kTaps> stencil(attributes.forward, input.view());
      for (int64_t image = begin; image < end; ++image) {
        const T* values = input.data<T>() + image * from[0];
        T* sums = input_grad.data<T>() + image * from[0];
        const T* grads = grad.data<T>() + image * to[0];
        const T* coordinates = grid.data<T>() + image * points * kRank;
        T* slopes = grid_grad.data<T>() + image * points * kRank;
        for (int64_t point = 0; point < points; ++point, grads += to.back()) {
          stencil.place(coordinates + point * kRank);
          std::array<T, kRank> total{};
          for (int tap = 0; tap < kSize; ++tap) {
            const int64_t offset = stencil.offset(tap);
            if (offset < 0) continue;
            const T weight = stencil.weight(tap);
            T product = 0;
            for (int64_t c = 0; c < channels; ++c) {
              product += grads[c * to[1]] * values[offset + c * from[1]];
              sums[offset + c * from[1]] += weight * grads[c * to[1]];
            }
            for (int d = 0; kTaps > 1 && d < kRank; ++d)
              total[d] += product * stencil.weight(tap, d);
          }
          std::ranges::copy(total, slopes + point * kRank);
        }
      }
    };
    parallel_for(inputs[1].shape[0], grain_for(points * (channels + 4) * kSize), differentiate);
  });
  input_grad.commit();
  grid_grad.commit();
}

const KernelRegistration<GridSampleAttributes, grid_sample> kGridSample;
const KernelRegistration<GridSampleBackwardAttributes, grid_sample_backward> kGridSampleBackward;

}  // namespace
}  // namespace plait::cpu
