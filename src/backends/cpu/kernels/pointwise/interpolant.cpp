#include "backends/cpu/kernels/pointwise/interpolant.h"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace plait::cpu {

Interpolant::Interpolant(FunctionRef<double(double)> function) {
  for (uint32_t piece = 0; piece < kPieces; ++piece) {
    const double first = std::bit_cast<float>((kFirstPiece + piece) << kPlaceBits);
    const double last = std::bit_cast<float>((kFirstPiece + piece + 1) << kPlaceBits);
    pieces_[0][piece] = fit(function, first, last);
    pieces_[1][piece] = fit(function, -first, -last);
  }
}

/// Through Chebyshev's nodes, by Newton's divided differences.
Interpolant::Polynomial Interpolant::fit(FunctionRef<double(double)> function, double first,
                                         double last) {
  const auto exact = [&](double t) { return function(std::lerp(first, last, (t + 1) / 2)); };
  constexpr size_t kTerms = std::tuple_size_v<Polynomial>;
  Polynomial nodes;
  Polynomial differences;
  for (size_t i = 0; i < kTerms; ++i) {
    nodes[i] = std::cos(std::numbers::pi * (static_cast<double>(i) + 0.5) / kTerms);
    differences[i] = exact(nodes[i]);
  }
  for (size_t order = 1; order < kTerms; ++order) {
    for (size_t i = kTerms - 1; i >= order; --i) {
      differences[i] = (differences[i] - differences[i - 1]) / (nodes[i] - nodes[i - order]);
    }
  }
  Polynomial powers{};
  for (size_t i = kTerms; i-- > 0;) {
    for (size_t k = kTerms - 1; k > 0; --k) powers[k] = powers[k - 1] - nodes[i] * powers[k];
    powers[0] = differences[i] - nodes[i] * powers[0];
  }
  // The error is largest at the ends. Beside a root no error is small, so that piece is refused
  // too.
  constexpr double kTolerance = 1e-9;
  const std::array ends = {exact(-1), exact(1)};
  const double allowed = kTolerance * std::min(std::abs(ends[0]), std::abs(ends[1]));
  std::array errors = ends;
  for (size_t k = 0; k < kTerms; ++k) {
    errors[0] -= k % 2 == 0 ? powers[k] : -powers[k];
    errors[1] -= powers[k];
  }
  if (!(std::abs(errors[0]) + std::abs(errors[1]) <= allowed) || (ends[0] < 0) != (ends[1] < 0)) {
    powers[0] = std::numeric_limits<double>::quiet_NaN();
  }
  return powers;
}

}  // namespace plait::cpu
