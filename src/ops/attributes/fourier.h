#pragma once

#include <cmath>
#include <cstdint>
#include <string_view>

#include "core/fields.h"

namespace plait {

enum class FourierKind : uint8_t { Complex, FromReal, ToReal };

/// What the result is divided by: nothing, or the product of the lengths, or its root.
enum class FourierDivisor : uint8_t { One, RootOfLength, Length };

/// A discrete Fourier transform. A complex input or output has one more dimension at its end, which
/// holds the real and the imaginary part.
///
/// An input that is shorter than a transform is continued with zeros, and the output may hold only
/// its first values. So the adjoint of each call is another one, and neither pads nor crops first.
///
/// Real values are met along the last of `dims`, where a spectrum has `length / 2 + 1` frequencies
/// that determine the others. Only FromReal can give more, and only its adjoint can take them.
struct FourierAttributes {
  static constexpr std::string_view kName = "fourier";
  FourierKind kind = FourierKind::Complex;
  /// Whether the exponent is positive.
  bool inverse = false;
  /// Whether it is the adjoint of the opposite kind. Most frequencies stand for their negatives
  /// too, so FromReal then doubles those, and ToReal does not.
  bool is_adjoint = false;
  FourierDivisor divisor = FourierDivisor::One;
  Dims dims{};
  /// For each of `dims`: the length of the transform, and the size of the output.
  Dims lengths{};
  Dims sizes{};
  PLAIT_FIELDS(FourierAttributes, kind, inverse, is_adjoint, divisor, dims, lengths, sizes)

  bool takes_pairs() const { return kind != FourierKind::FromReal; }
  bool gives_pairs() const { return kind != FourierKind::ToReal; }

  double scale() const {
    if (divisor == FourierDivisor::One) return 1;
    double length = 1;
    for (const int64_t each : lengths) length *= static_cast<double>(each);
    return 1 / (divisor == FourierDivisor::Length ? length : std::sqrt(length));
  }

  /// Which of `dims` a pass transforms. The pass that meets real values must be next to them.
  int64_t index_of_pass(int64_t pass) const {
    return kind == FourierKind::ToReal ? pass : dims.rank() - 1 - pass;
  }
};

}  // namespace plait
