#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <limits>

#include "core/function_ref.h"

namespace plait::cpu {

/// Stands in for a costly smooth function where a float's digits are enough. It is a polynomial on
/// each sixteenth of the powers of two from 2^-12 to 2^6, of either sign.
class Interpolant {
 public:
  explicit Interpolant(FunctionRef<double(double)> function);

  /// NaN outside the pieces, and on those where the polynomial would not be exact enough.
  double at(float x) const {
    const auto bits = std::bit_cast<uint32_t>(x);
    const uint32_t piece = ((bits & INT32_MAX) >> kPlaceBits) - kFirstPiece;
    if (piece >= kPieces) return std::numeric_limits<double>::quiet_NaN();
    const Polynomial& c = pieces_[bits >> 31][piece];
    const double t =
        static_cast<double>(bits % (1U << kPlaceBits)) * (2.0 / (1U << kPlaceBits)) - 1;
    const double square = t * t;
    const double low = c[0] + c[1] * t + (c[2] + c[3] * t) * square;
    const double high = c[4] + c[5] * t + (c[6] + c[7] * t) * square;
    return low + high * (square * square);
  }

 private:
  /// The low bits of a float, which give its place within a piece.
  static constexpr int kPlaceBits = 19;
  static constexpr uint32_t kFirstPiece = std::bit_cast<uint32_t>(0x1p-12F) >> kPlaceBits;
  static constexpr uint32_t kPieces = (std::bit_cast<uint32_t>(0x1p6F) >> kPlaceBits) - kFirstPiece;
  /// In a variable that runs from -1 to 1, from the constant up.
  using Polynomial = std::array<double, 8>;

  static Polynomial fit(FunctionRef<double(double)> function, double first, double last);

  std::array<std::array<Polynomial, kPieces>, 2> pieces_{};
};

}  // namespace plait::cpu
