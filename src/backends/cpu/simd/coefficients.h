#pragma once

#include <array>

// The numbers of float32's exp and erf. `math-inl.h` and the assembler take the same steps with
// them, and so give the same bits. Coefficients run from the highest power down.

namespace plait::cpu {

/// exp(x) is 2^n exp(r), where n is x / log(2) rounded. It is within one unit in the last place.
namespace exp_numbers {
/// Here the result is already 0, or infinite.
inline constexpr float kLowest = -110;
inline constexpr float kHighest = 89;
inline constexpr float kInverseLog2 = 1.44269502F;
/// A sum with this has no bits left for a fraction.
inline constexpr float kRounder = 0x1.8p23F;
/// They add up to -log(2). The first is short enough for exact products with n.
inline constexpr std::array kMinusLog2 = {-0x1.62e4p-1F, -0x1.7f7d1cp-20F};
/// The least largest relative error for |r| <= log(2) / 2.
inline constexpr std::array kSeries = {1.38145394e-03F,
                                       8.36874545e-03F,
                                       4.16683890e-02F,
                                       1.66665211e-01F,
                                       4.99999940e-01F,
                                       1.0F,
                                       1.0F};
}  // namespace exp_numbers

/// Least-squares fits on Chebyshev nodes, within 2e-7 of the true value, relatively.
namespace erf_numbers {
/// Here the result is already 1.
inline constexpr float kHighest = 4;
/// erf(x) / x in x^2 on [0, 1].
inline constexpr std::array kNear = {7.88249745e-05F,  -8.01885501e-04F, 5.18931216e-03F,
                                     -2.68543288e-02F, 1.12835974e-01F,  -3.76126260e-01F,
                                     1.12837911e+00F};
/// erfc(x)^(1/8) in x - 1 on [1, 4].
inline constexpr std::array kFar = {-4.96241091e-06F, 4.76009554e-05F,  -1.01157430e-05F,
                                    -1.31860806e-03F, 2.62336619e-03F,  1.87103879e-02F,
                                    -4.04561311e-02F, -2.61779130e-01F, 7.93580174e-01F};
}  // namespace erf_numbers

}  // namespace plait::cpu
