// The one file that includes Boost.Math. What that lacks is summed here.

#include "backends/cpu/kernels/pointwise/scalar_functions.h"

#include <array>
#include <boost/math/special_functions/airy.hpp>
#include <boost/math/special_functions/bernoulli.hpp>
#include <boost/math/special_functions/bessel.hpp>
#include <boost/math/special_functions/digamma.hpp>
#include <boost/math/special_functions/gamma.hpp>
#include <cmath>
#include <limits>
#include <numbers>

namespace plait::cpu::scalar {
namespace {

namespace math = boost::math;
namespace policies = math::policies;

/// Faults give NaN or infinity, and nothing is computed in long double.
constexpr policies::policy<
    policies::domain_error<policies::ignore_error>, policies::pole_error<policies::ignore_error>,
    policies::overflow_error<policies::ignore_error>,
    policies::evaluation_error<policies::ignore_error>,
    policies::rounding_error<policies::ignore_error>, policies::promote_double<false>>
    kQuiet;

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr double kNaN = std::numeric_limits<double>::quiet_NaN();
constexpr double kEpsilon = std::numeric_limits<double>::epsilon();
constexpr double kPi = std::numbers::pi;

/// From here on, `hankel_series` reaches full precision.
constexpr double kAsymptoticBessel = 40;
/// Ai underflows before this, and its phase has no digit left before the other.
constexpr double kAiryEnd = 110;
constexpr double kAiryStart = -1e10;
/// Beyond this shape, the incomplete gamma function is the first term of its expansion.
constexpr double kHugeShape = 1e10;

/// What the modified Bessel functions share for a large argument (DLMF 10.40): K takes `x`, and I
/// takes `-x`.
double hankel_series(int order, double x) {
  double sum = 1;
  double term = 1;
  for (double k = 1; std::abs(term) > kEpsilon; ++k) {
    term *= (4 * order * order - (2 * k - 1) * (2 * k - 1)) / (8 * k * x);
    sum += term;
  }
  return sum;
}

/// `incomplete_gamma` to nine digits for a moderate shape: P by its series (DLMF 8.7.1), or further
/// out Q by Legendre's continued fraction (DLMF 8.9.2). Both are summed without dividing.
double rough_incomplete_gamma(double a, double x, double side) {
  constexpr double kTolerance = 1e-12;
  int sign = 0;
  const double front = std::exp(a * std::log(x) - x - ::lgamma_r(a, &sign));
  if (x < a + 3) {
    double power = 1;
    double numerator = 1;
    double denominator = a;
    for (double next = a + 1; power > kTolerance * numerator; ++next) {
      power *= x;
      numerator = numerator * next + power;
      denominator *= next;
    }
    const double lower = front * numerator / denominator;
    return side < 0 ? lower : 1 - lower;
  }
  // Two convergents, and the determinant that gives their difference.
  std::array numerators = {0.0, 1.0};
  std::array denominators = {1.0, x + 1 - a};
  double determinant = 1;
  for (double k = 1; std::abs(determinant) > kTolerance * std::abs(numerators[1] * denominators[0]);
       ++k) {
    const double above = k * (a - k);
    const double below = x + 2 * k + 1 - a;
    numerators = {numerators[1], below * numerators[1] + above * numerators[0]};
    denominators = {denominators[1], below * denominators[1] + above * denominators[0]};
    determinant *= above;
  }
  const double upper = front * numerators[1] / denominators[1];
  return side < 0 ? 1 - upper : upper;
}

/// P(a, x) for a `side` of -1, and Q(a, x) for 1.
double incomplete_gamma(double a, double x, double side, Digits digits) {
  if (!(a >= 0 && x >= 0) || (a == x && (a == 0 || a == kInfinity))) return kNaN;
  if (a == 0 || x == kInfinity) return side < 0 ? 1 : 0;
  if (x == 0 || a == kInfinity) return side < 0 ? 0 : 1;
  // Beyond these the complement would lose digits, or the sums overflow.
  if (digits == Digits::Float && a > 0.05 && a < 50 && x < 1000) {
    return rough_incomplete_gamma(a, x, side);
  }
  if (a > kHugeShape) {
    // The cube root of a gamma variable is nearly normal (Wilson and Hilferty, 1931).
    const double normal =
        3 * std::sqrt(a) * (std::expm1(std::log1p((x - a) / a) / 3) + 1 / (9 * a));
    return 0.5 * std::erfc(side * normal / std::numbers::sqrt2);
  }
  // Boost's series overflows here on its way to a result that underflows.
  if (a > 170 && x < 1) return side < 0 ? 0 : 1;
  return side < 0 ? math::gamma_p(a, x, kQuiet) : math::gamma_q(a, x, kQuiet);
}

/// Differentiates the series of P(a, x) (DLMF 8.7.1) term by term.
double slope_by_series(double a, double x) {
  double term = 1;
  double harmonic = 0;
  double sum = 1;
  double sum_slope = 0;
  for (double k = 1; term > kEpsilon * sum; ++k) {
    const double reciprocal = 1 / (a + k);
    term *= x * reciprocal;
    harmonic += reciprocal;
    sum += term;
    sum_slope -= term * harmonic;
  }
  return -x / a * ((std::log(x) - math::digamma(a + 1, kQuiet)) * sum + sum_slope);
}

/// Differentiates Legendre's continued fraction of Q(a, x), whose value is 1 / f. Each step of
/// Lentz's method multiplies f by c / d, so the slope of log f is a sum.
double slope_by_fraction(double a, double x) {
  double f = x + 1 - a;
  double log_slope = -1 / f;
  double over_c = 1 / f;
  double over_d = 0;
  double c_log_slope = log_slope;
  double d_log_slope = 0;
  for (double k = 1, change = 1; change > 4 * kEpsilon && k < 10000; ++k) {
    const double numerator = k * (a - k);
    const double denominator = x + 2 * k + 1 - a;
    const double c = denominator + numerator * over_c;
    const double d = denominator + numerator * over_d;
    c_log_slope = ((k - numerator * c_log_slope) * over_c - 1) / c;
    d_log_slope = ((k - numerator * d_log_slope) * over_d - 1) / d;
    over_c = 1 / c;
    over_d = 1 / d;
    f *= c * over_d;
    log_slope += c_log_slope - d_log_slope;
    change = std::abs(c * over_d - 1) + std::abs(c_log_slope - d_log_slope);
  }
  return x / f * (std::log(x) - math::digamma(a, kQuiet) - log_slope);
}

/// For a positive q, by the Euler-Maclaurin formula (DLMF 25.11.7) after enough plain terms.
double zeta_from_positive(double s, double q, Digits digits) {
  double sum = 0;
  for (const double far = digits == Digits::Float ? 4 + s / 2 : 12 + s; q < far; ++q) {
    const double term = std::pow(q, -s);
    sum += term;
    // The integral bounds the rest.
    if (std::isinf(sum) || term * q <= kEpsilon * sum * (s - 1)) return sum;
  }
  const double power = std::pow(q, -s);
  sum += std::pow(q, 1 - s) / (s - 1) + power / 2;
  // Bernoulli's numbers B(2k) over (2k)!.
  static const auto kWeights = [] {
    std::array<double, 12> weights{};
    for (unsigned k = 1; k <= weights.size(); ++k) {
      weights[k - 1] =
          math::unchecked_bernoulli_b2n<double>(k) / math::unchecked_factorial<double>(2 * k);
    }
    return weights;
  }();
  const double inverse = 1 / q;
  double factor = power * s * inverse;
  for (unsigned k = 1; k <= kWeights.size() && factor > 0; ++k) {
    sum += kWeights[k - 1] * factor;
    factor *= (s + 2 * k - 1) * inverse * ((s + 2 * k) * inverse);
  }
  return sum;
}

}  // namespace

double airy_ai(double x) {
  if (!(x > kAiryStart)) return kNaN;
  // Near zero, Boost leaves out the linear term.
  if (std::abs(x) < 2e-5) return math::airy_ai(0.0, kQuiet) + x * airy_ai_slope(0);
  return x > kAiryEnd ? 0 : math::airy_ai(x, kQuiet);
}

double airy_ai_slope(double x) {
  if (!(x > kAiryStart)) return kNaN;
  return x > kAiryEnd ? 0 : math::airy_ai_prime(x, kQuiet);
}

double bessel_i(int order, double x) {
  if (std::isnan(x)) return x;
  const double size = std::abs(x);
  const double value = size > 720 ? kInfinity : math::cyl_bessel_i(order, size, kQuiet);
  return order == 0 ? value : std::copysign(value, x);
}

double bessel_k(int order, double x) {
  if (!(x > 0)) return x == 0 ? kInfinity : kNaN;
  return x > 750 ? 0 : math::cyl_bessel_k(order, x, kQuiet);
}

double scaled_bessel_i(int order, double x) {
  const double size = std::abs(x);
  if (!(size > kAsymptoticBessel)) return bessel_i(order, x) * std::exp(-size);
  const double value = hankel_series(order, -size) / std::sqrt(2 * kPi) / std::sqrt(size);
  return order == 0 ? value : std::copysign(value, x);
}

double scaled_bessel_k(int order, double x) {
  if (!(x > kAsymptoticBessel)) return bessel_k(order, x) * std::exp(x);
  return hankel_series(order, x) * std::sqrt(kPi / 2 / x);
}

double erfcx(double x) {
  if (x < -27) return kInfinity;
  if (!(x > 12)) {
    // The exponential would magnify the rounding of the square.
    const double square = x * x;
    return std::exp(square) * (1 + std::fma(x, x, -square)) * std::erfc(x);
  }
  // DLMF 7.12.1.
  double sum = 1;
  double term = 1;
  for (double k = 1; std::abs(term) > kEpsilon; ++k) {
    term *= (0.5 - k) / (x * x);
    sum += term;
  }
  return sum * std::numbers::inv_sqrtpi / x;
}

double lower_gamma(double a, double x, Digits digits) { return incomplete_gamma(a, x, -1, digits); }
double upper_gamma(double a, double x, Digits digits) { return incomplete_gamma(a, x, 1, digits); }

double gamma_quantile_slope(double a, double x) {
  if (!(a >= 0 && x >= 0) || std::isinf(a) || std::isinf(x)) return kNaN;
  if (a == 0 || x == 0) return 0;
  if (a > 1e4 && std::abs(x - a) < 0.1 * a) {
    // Both sums take about sqrt(a) steps near the mean, where this is right to 1e-7.
    const double excess = (x - a) / a;
    return (excess == 0 ? 1 : x / a * std::log1p(excess) / excess) + 1 / (6 * a);
  }
  // The fraction is slow for a small x.
  return x < a + 3 ? slope_by_series(a, x) : slope_by_fraction(a, x);
}

double zeta(double s, double q, Digits digits) {
  if (s == 1) return kInfinity;
  if (s < 1) return kNaN;
  if (q <= 0 && q == std::floor(q)) return kInfinity;
  if (std::isnan(s) || std::isnan(q)) return kNaN;
  if (q > 0) return s == kInfinity ? std::pow(q, -s) : zeta_from_positive(s, q, digits);
  if (s != std::floor(s)) return kNaN;
  // The terms with a negative base are the difference of two sums with positive ones.
  const double first = q - std::floor(q);
  const auto from = [=](double start) { return zeta(s, start, Digits::Double); };
  return from(first) + std::pow(-1.0, s) * (from(1 - first) - from(1 - q));
}

}  // namespace plait::cpu::scalar
