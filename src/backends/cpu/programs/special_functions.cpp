#include "backends/cpu/programs/special_functions.h"

#include <array>
#include <cmath>
#include <limits>
#include <numbers>

namespace plait::cpu {
namespace {

using std::numbers::pi;
constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr double kNaN = std::numeric_limits<double>::quiet_NaN();

/// The Bernoulli numbers B2, B4, ...
constexpr std::array kBernoulli = {1.0 / 6,  -1.0 / 30,     1.0 / 42, -1.0 / 30,
                                   5.0 / 66, -691.0 / 2730, 7.0 / 6,  -3617.0 / 510};
/// From here on, the asymptotic series in those numbers have a double's accuracy.
constexpr double kAsymptotic = 10;

/// Raises a small x by whole steps, and returns the sum of x^-kPower over them. The sum is kept as
/// one fraction, which saves the divisions.
template <int kPower>
double step_to_asymptotic(double& x) {
  if (!(x < kAsymptotic)) return 0;
  const double first = kPower == 1 ? 1 / x : 1 / (x * x);
  double numerator = 0;
  double denominator = 1;
#pragma GCC unroll 16
  for (int step = 1; step < static_cast<int>(kAsymptotic); ++step) {
    const double divisor = kPower == 1 ? x + step : (x + step) * (x + step);
    numerator = numerator * divisor + denominator;
    denominator *= divisor;
  }
  x += kAsymptotic;
  return first + numerator / denominator;
}

double digamma(double x) {
  if (x == 0) return std::copysign(kInfinity, -x);
  if (x < 0) {
    const double fraction = x - std::round(x);
    return fraction == 0 ? kNaN : digamma(1 - x) - pi / std::tan(pi * fraction);
  }
  const double skipped = step_to_asymptotic<1>(x);
  const double inverse = 1 / x;
  double series = 0;
#pragma GCC unroll 8
  for (int k = std::ssize(kBernoulli); k > 0; --k) {
    series = (series + kBernoulli[k - 1] / (2 * k)) * (inverse * inverse);
  }
  return std::log(x) - 0.5 * inverse - series - skipped;
}

/// For a positive x.
double trigamma(double x) {
  const double skipped = step_to_asymptotic<2>(x);
  const double inverse = 1 / x;
  double series = 0;
#pragma GCC unroll 8
  for (size_t k = kBernoulli.size(); k > 0; --k)
    series = (series + kBernoulli[k - 1]) * (inverse * inverse);
  return (1 + 0.5 * inverse + series) * inverse + skipped;
}

/// The sum of (x + k)^-s over all k from 0, for a positive x, by the Euler-Maclaurin formula.
double hurwitz_zeta(double s, double x) {
  if (s == 2) return trigamma(x);
  double sum = 0;
  while (x < kAsymptotic + s) sum += std::pow(x++, -s);
  const double inverse = 1 / x;
  double tail = x / (s - 1) + 0.5;
  double factor = s * 0.5 * inverse;
#pragma GCC unroll 8
  for (int k = 1; k <= std::ssize(kBernoulli); ++k) {
    tail += kBernoulli[k - 1] * factor;
    factor *=
        (s + 2 * k - 1) * (s + 2 * k) * inverse * inverse * (1.0 / ((2 * k + 1) * (2 * k + 2)));
  }
  return x == kInfinity ? 0 : sum + tail * std::pow(x, -s);
}

}  // namespace

double inverse_erf(double x, double complement) {
  if (!(complement > 0)) return complement == 0 ? std::copysign(kInfinity, x) : kNaN;
  constexpr double kSlope = 2 * std::numbers::inv_sqrtpi;
  const double size = std::abs(x);
  if (size < 1e-9) return x / kSlope;
  // Winitzki's approximation has nearly three digits, and each of Halley's steps triples them.
  constexpr double kShape = 0.147;
  const bool tail = complement < 0.5;
  const double w = tail ? -std::log(complement * (2 - complement)) : -std::log1p(-x * x);
  const double middle = 2 / (pi * kShape) - w / 2;
  const double root = std::sqrt(middle * middle + w / kShape);
  double y = std::sqrt(middle > 0 ? w / kShape / (root + middle) : root - middle);
  for (int steps = w < 6 ? 2 : 8; steps > 0; --steps) {
    const double error = tail ? complement - std::erfc(y) : std::erf(y) - size;
    const double slope = kSlope * std::exp(-y * y) + y * error;
    if (slope != 0) y -= error / slope;
  }
  return std::copysign(y, x);
}

double polygamma(double x, double order) {
  if (order == 0) return digamma(x);
  // Beyond this order, its factorial is no double.
  if (!(order > 0 && order <= 170)) return kNaN;
  const bool odd = static_cast<int>(order) % 2 == 1;
  const double factor = (odd ? 1 : -1) * (order == 1 ? 1 : std::tgamma(order + 1));
  const double s = order + 1;
  if (x > 0) return factor * hurwitz_zeta(s, x);
  const double fraction = x - std::floor(x);
  if (fraction == 0) return factor * kInfinity;
  // The summands below zero are those from 1 - fraction up to -x, mirrored.
  const double mirrored = hurwitz_zeta(s, std::ceil(x) - x) - hurwitz_zeta(s, 1 - x);
  return factor * (hurwitz_zeta(s, fraction) + (odd ? mirrored : -mirrored));
}

}  // namespace plait::cpu
