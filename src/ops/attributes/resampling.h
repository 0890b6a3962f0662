#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <string_view>
#include <vector>

#include "core/fields.h"
#include "ops/attributes/part.h"

namespace plait {

// Keys' cubic convolution kernel and its derivative, for numbers and for tensors. The near piece is
// for distances up to 1, and the far piece for those from 1 to 2.
template <typename T, typename Number>
T near_cubic_weight(const T& distance, Number a) {
  return ((a + 2) * distance - (a + 3)) * distance * distance + 1;
}
template <typename T, typename Number>
T far_cubic_weight(const T& distance, Number a) {
  return ((a * distance - 5 * a) * distance + 8 * a) * distance - 4 * a;
}
template <typename T, typename Number>
T near_cubic_slope(const T& distance, Number a) {
  return (3 * (a + 2) * distance - 2 * (a + 3)) * distance;
}
template <typename T, typename Number>
T far_cubic_slope(const T& distance, Number a) {
  return (3 * a * distance - 10 * a) * distance + 8 * a;
}
template <typename T>
T cubic_weight(T distance, T a) {
  return distance <= 1 ? near_cubic_weight(distance, a) : far_cubic_weight(distance, a);
}

/// The `a` of the cubic kernel: PyTorch follows OpenCV, and Pillow where it antialiases.
inline constexpr double kCubicSharpness = -0.75;
inline constexpr double kAntialiasedCubicSharpness = -0.5;

enum class ResampleFilter : uint8_t { Nearest, NearestExact, Linear, Cubic };

/// One entry of the sparse matrix that resamples an axis.
template <typename T>
struct ResampleTap {
  int64_t output;
  int64_t input;
  T weight;
};

/// One spatial dimension of a resampling.
struct ResampleAxis {
  int64_t input = 1;
  int64_t output = 1;
  /// Outputs for each input if the caller gave that, and otherwise 0.
  double scale_factor = 0;
  ResampleFilter filter = ResampleFilter::Nearest;
  bool align_corners = false;
  bool antialias = false;
  AxisPart part{};
  PLAIT_FIELDS(ResampleAxis, input, output, scale_factor, filter, align_corners, antialias, part)

  /// Ordered by output. Positions are found in `T`, so that they round as PyTorch's do.
  template <typename T>
  std::vector<ResampleTap<T>> taps() const {
    if (part.is_whole()) return taps_of<T>(0, output);
    std::vector<ResampleTap<T>> shifted =
        part.whole_of(*this).template taps_of<T>(part.first_output, part.first_output + output);
    for (ResampleTap<T>& tap : shifted) {
      tap.output -= part.first_output;
      tap.input -= part.first_input;
    }
    return shifted;
  }

  /// Those of some outputs of a whole axis.
  template <typename T>
  std::vector<ResampleTap<T>> taps_of(int64_t begin, int64_t end) const {
    std::vector<ResampleTap<T>> result;
    result.reserve(end - begin);
    for (int64_t index = begin; index < end; ++index) {
      const auto add = [&](int64_t source, T weight) {
        result.push_back({index, std::clamp<int64_t>(source, 0, input - 1), weight});
      };
      if (is_identity()) {
        add(index, 1);
      } else if (filter == ResampleFilter::Nearest || filter == ResampleFilter::NearestExact) {
        const float offset = filter == ResampleFilter::Nearest ? 0 : 0.5F;
        add(static_cast<int64_t>(static_cast<float>((static_cast<T>(index) + offset) * step<T>())),
            1);
      } else if (antialias) {
        add_widened_taps<T>(index, add);
      } else {
        add_interpolating_taps<T>(index, add);
      }
    }
    return result;
  }

  /// A scale factor that leaves the size as it is still moves the samples of some filters.
  bool is_identity() const {
    return input == output &&
           (antialias || filter == ResampleFilter::Linear || step<double>() == 1);
  }

  friend bool operator==(const ResampleAxis&, const ResampleAxis&) = default;

 private:
  /// The distance between outputs, in inputs.
  template <typename T>
  T step() const {
    if (align_corners) {
      return output > 1 ? static_cast<T>(input - 1) / static_cast<T>(output - 1) : 0;
    }
    return scale_factor > 0 ? static_cast<T>(1 / scale_factor)
                            : static_cast<T>(input) / static_cast<T>(output);
  }

  template <typename T>
  void add_interpolating_taps(int64_t index, const auto& add) const {
    constexpr T kHalf = 0.5;
    T position = align_corners ? step<T>() * static_cast<T>(index)
                               : step<T>() * (static_cast<T>(index) + kHalf) - kHalf;
    if (filter == ResampleFilter::Linear) position = std::max<T>(position, 0);
    const int64_t before = std::min(static_cast<int64_t>(std::floor(position)), input - 1);
    const T fraction = std::min<T>(position - static_cast<T>(before), 1);
    if (filter == ResampleFilter::Linear) {
      add(before, 1 - fraction);
      add(before + 1, fraction);
      return;
    }
    for (int tap = -1; tap <= 2; ++tap) {
      add(before + tap, cubic_weight<T>(std::abs(static_cast<T>(tap) - fraction), kCubicSharpness));
    }
  }

  template <typename T>
  void add_widened_taps(int64_t index, const auto& add) const {
    constexpr T kHalf = 0.5;
    const T width = std::max<T>(step<T>(), 1);
    const T radius = filter == ResampleFilter::Linear ? 1 : 2;
    const T centre = step<T>() * (static_cast<T>(index) + kHalf);
    const int64_t first =
        std::max<int64_t>(static_cast<int64_t>(centre - radius * width + kHalf), 0);
    const int64_t end = std::min(static_cast<int64_t>(centre + radius * width + kHalf), input);
    const auto weight = [&](int64_t source) {
      const T distance =
          std::min(std::abs(static_cast<T>(source) - centre + kHalf) / width, radius);
      return filter == ResampleFilter::Linear
                 ? 1 - distance
                 : cubic_weight<T>(distance, kAntialiasedCubicSharpness);
    };
    T total = 0;
    for (int64_t source = first; source < end; ++source) total += weight(source);
    for (int64_t source = first; source < end; ++source) add(source, weight(source) / total);
  }
};

/// Multiplies each spatial dimension of (N, C, ...) by its axis's matrix.
struct ResampleAttributes {
  static constexpr std::string_view kName = "resample";
  /// Depth, height and width. With fewer spatial dimensions, the first ones keep their defaults.
  std::array<ResampleAxis, 3> axes;
  /// Goes from the axes' outputs to their inputs, which is the gradient.
  bool transposed = false;
  PLAIT_FIELDS(ResampleAttributes, axes, transposed)

  friend bool operator==(const ResampleAttributes&, const ResampleAttributes&) = default;
};

}  // namespace plait
