#include "ops/attributes/rejection_sampler.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numbers>

#include "backends/cpu/kernels/kernels.h"
#include "backends/cpu/kernels/random/draws.h"
#include "backends/cpu/kernels/staging.h"

namespace plait::cpu {
namespace {

constexpr double kNaN = std::numeric_limits<double>::quiet_NaN();

/// The ratio of uniforms, from J. L. Leva, "A fast normal random number generator", 1992. Its two
/// ellipses decide all but one draw in a hundred without a logarithm.
double normal(Draws& draws) {
  while (true) {
    const double u = draws.next();
    const double v = 1.7156 * (draws.next() - 0.5);
    const double x = u - 0.449871;
    const double y = std::abs(v) + 0.386595;
    const double q = x * x + y * (0.19600 * y - 0.25472 * x);
    if (q < 0.27597 || (q <= 0.27846 && v * v <= -4 * u * u * std::log(u))) return v / u;
  }
}

/// From G. Marsaglia and W. Tsang, "A simple method for generating gamma variables", 2000.
double gamma(double shape, Draws& draws) {
  if (!(shape >= 0)) return kNaN;
  if (std::isinf(shape)) return shape;
  const double factor = shape < 1 ? std::exp(std::log(draws.next()) / shape) : 1;
  const double d = (shape < 1 ? shape + 1 : shape) - 1.0 / 3;
  const double c = 1 / (3 * std::sqrt(d));
  while (true) {
    const double x = normal(draws);
    const double root = 1 + c * x;
    if (root <= 0) continue;
    const double v = root * root * root;
    const double u = draws.next();
    if (u < 1 - 0.0331 * x * x * x * x || std::log(u) < x * x / 2 + d * (1 - v + std::log(v))) {
      return factor * d * v;
    }
  }
}

/// From D. Best and N. Fisher, "Efficient simulation of the von Mises distribution", 1979. It is
/// written in half angles and in their r - 1, which keep their digits at any concentration.
double von_mises(double concentration, Draws& draws) {
  if (!(concentration >= 0)) return kNaN;
  if (std::isinf(concentration)) return 0;
  const double kappa = std::max(concentration, 1e-30);
  const double s = 0.5 / kappa;
  const double excess = s + s * s / (1 + std::sqrt(1 + s * s));
  const double width = std::sqrt(excess / (excess + 2));
  while (true) {
    const double t = width * std::tan(std::numbers::pi * (draws.next() - 0.5));
    const double c = kappa * (excess + 2 * t * t / (1 + t * t));
    const double u = draws.next();
    if (u < c * (2 - c) || std::log(c / u) + 1 >= c) return 2 * std::atan(t);
  }
}

/// log(k!) less Stirling's approximation of it at k + 1.
double stirling_error(double k) {
  const double next = k + 1;
  if (k < 30) {
    int sign = 0;
    return lgamma_r(next, &sign) - (k + 0.5) * std::log(next) + next -
           0.5 * std::log(2 * std::numbers::pi);
  }
  return (1.0 / 12 - (1.0 / 360 - 1.0 / 1260 / (next * next)) / (next * next)) / next;
}

/// log(a! / b!) - (a - b) log(a + 1), without the cancellation of two large logarithms.
double log_factorial_gap(double a, double b) {
  return (b + 0.5) * std::log1p((a - b) / (b + 1)) - (a - b) + stirling_error(a) -
         stirling_error(b);
}

/// Transformed rejection, from W. Hörmann, "The generation of binomial random variates", 1993. It
/// needs a mean of at least 10.
double binomial_by_rejection(double n, double p, Draws& draws) {
  const double spread = std::sqrt(n * p * (1 - p));
  const double b = 1.15 + 2.53 * spread;
  const double a = -0.0873 + 0.0248 * b + 0.01 * p;
  const double mode = std::floor((n + 1) * p);
  while (true) {
    const double u = draws.next() - 0.5;
    const double v = draws.next();
    const double margin = 0.5 - std::abs(u);
    const double k = std::floor((2 * a / margin + b) * u + n * p + 0.5);
    if (k < 0 || k > n) continue;
    if (margin >= 0.07 && v <= 0.92 - 4.2 / b) return k;
    const double height = v * (2.83 + 5.1 / b) * spread / (a / (margin * margin) + b);
    const double log_ratio_to_mode =
        log_factorial_gap(mode, k) + log_factorial_gap(n - mode, n - k) +
        (k - mode) * std::log(p / (1 - p) * (n - mode + 1) / (mode + 1));
    if (std::log(height) <= log_ratio_to_mode) return k;
  }
}

/// Walks up the distribution function, for a small mean.
double binomial_by_inversion(double n, double p, Draws& draws) {
  const double odds = p / (1 - p);
  double mass = std::exp(n * std::log1p(-p));
  double k = 0;
  // Rounding can leave a rest that no mass covers, so the walk also ends where those vanish.
  for (double rest = draws.next() - mass; rest > 0 && k < n && mass > 1e-18; rest -= mass) {
    mass *= odds * (n - k) / (k + 1);
    ++k;
  }
  return k;
}

double binomial(double count, double p, Draws& draws) {
  if (!(count >= 0 && p >= 0 && p <= 1) || std::isinf(count)) return kNaN;
  const double n = std::floor(count);
  const double rare = std::min(p, 1 - p);
  const double k =
      n * rare < 10 ? binomial_by_inversion(n, rare, draws) : binomial_by_rejection(n, rare, draws);
  return p > 0.5 ? n - k : k;
}

/// The smallest normal value, below which a gamma sample would have no logarithm.
double smallest_of(DType dtype) {
  if (dtype == DType::Float64) return std::numeric_limits<double>::min();
  return dtype == DType::Float16 ? 0x1p-14 : std::numeric_limits<float>::min();
}

void rejection_sampler(const RejectionSamplerAttributes& attributes, ViewSpan inputs,
                       ViewSpan outputs) {
  const StagedInput first(inputs[0], DType::Float64);
  const StagedInput second(inputs.size() > 1 ? inputs[1] : first.view(), DType::Float64);
  const StagedOutput result(outputs[0], DType::Float64);
  const double smallest = smallest_of(outputs[0].dtype);
  draw_in_runs(attributes, outputs[0].numel(), [&](int64_t i, Draws& draws) {
    const double parameter = first.data<double>()[i];
    double& sample = result.data<double>()[i];
    if (attributes.law == RejectionLaw::Gamma) {
      sample = std::max(gamma(parameter, draws), smallest);
    } else if (attributes.law == RejectionLaw::VonMises) {
      sample = von_mises(parameter, draws);
    } else {
      sample = binomial(parameter, second.data<double>()[i], draws);
    }
  });
  result.commit();
}

const KernelRegistration<RejectionSamplerAttributes, rejection_sampler> kRejectionSampler;

}  // namespace
}  // namespace plait::cpu
