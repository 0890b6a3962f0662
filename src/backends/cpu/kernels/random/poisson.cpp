#include "ops/attributes/poisson.h"

#include <cmath>

#include "backends/cpu/kernels/kernels.h"
#include "backends/cpu/kernels/random/draws.h"
#include "backends/cpu/kernels/staging.h"

namespace plait::cpu {
namespace {

/// Counts the arrivals of a unit process up to time `rate`.
double sample_small(double rate, Draws& draws) {
  const double limit = std::exp(-rate);
  double count = 0;
  for (double product = draws.next(); product > limit; product *= draws.next()) ++count;
  return count;
}

/// Transformed rejection, from W. Hörmann, "The transformed rejection method for generating Poisson
/// random variables", 1993. It needs a rate of at least 10.
double sample_large(double rate, Draws& draws) {
  const double b = 0.931 + 2.53 * std::sqrt(rate);
  const double a = -0.059 + 0.02483 * b;
  while (true) {
    const double u = draws.next() - 0.5;
    const double v = draws.next();
    const double margin = 0.5 - std::abs(u);
    const double count = std::floor((2 * a / margin + b) * u + rate + 0.43);
    if (margin >= 0.07 && v <= 0.9277 - 3.6224 / (b - 2)) return count;
    if (count < 0 || (margin < 0.013 && v > margin)) continue;
    const double height = v * (1.1239 + 1.1328 / (b - 3.4)) / (a / (margin * margin) + b);
    int sign = 0;
    if (std::log(height) <= count * std::log(rate) - rate - lgamma_r(count + 1, &sign))
      return count;
  }
}

void poisson(const PoissonAttributes& attributes, ViewSpan inputs, ViewSpan outputs) {
  const StagedInput rates(inputs[0], DType::Float64);
  const StagedOutput counts(outputs[0], DType::Float64);
  draw_in_runs(attributes, outputs[0].numel(), [&](int64_t i, Draws& draws) {
    const double rate = rates.data<double>()[i];
    // In this order, since rejection would never end for NaN.
    counts.data<double>()[i] = rate >= 10 ? sample_large(rate, draws) : sample_small(rate, draws);
  });
  counts.commit();
}

const KernelRegistration<PoissonAttributes, poisson> kPoisson;

}  // namespace
}  // namespace plait::cpu
