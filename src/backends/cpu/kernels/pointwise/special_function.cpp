#include "ops/attributes/special_function.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include "backends/cpu/kernels/kernels.h"
#include "backends/cpu/kernels/pointwise/scalar_functions.h"
#include "backends/cpu/kernels/staging.h"
#include "backends/cpu/runtime/threads.h"

namespace plait::cpu {
namespace {

using Attributes = SpecialFunctionAttributes;
using enum SpecialFunction;

/// p[n + 1] = ((slope * x + offset) * p[n] - lag * p[n - 1]) / divisor.
struct Recurrence {
  double slope;
  double offset;
  double lag;
  double divisor = 1;
};

Recurrence recurrence(SpecialFunction family, double n) {
  switch (family) {
    case ChebyshevT:
      return {n == 0 ? 1.0 : 2.0, 0, 1};
    case ChebyshevU:
      return {2, 0, 1};
    case ChebyshevV:
      return {2, n == 0 ? -1.0 : 0.0, 1};
    case ChebyshevW:
      return {2, n == 0 ? 1.0 : 0.0, 1};
    case HermiteH:
      return {2, 0, 2 * n};
    case HermiteHe:
      return {1, 0, n};
    case Laguerre:
      return {-1, 2 * n + 1, n, n + 1};
    default:
      return {2 * n + 1, 0, n, n + 1};
  }
}

/// Runs the recurrence on the polynomial and its derivatives together.
template <size_t kMostDerivatives>
double polynomial(const Attributes& attributes, double x, double degree) {
  if (degree <= -1) return 0;
  if (!(degree <= Attributes::kHighestDegree)) return std::numeric_limits<double>::quiet_NaN();
  const size_t order = std::min(static_cast<size_t>(attributes.derivative), kMostDerivatives);
  std::array<double, kMostDerivatives + 1> current = {1};
  std::array<double, kMostDerivatives + 1> previous = {};
  for (double n = 0; n + 1 <= degree && !std::isnan(current[order]); ++n) {
    const auto [slope, offset, lag, divisor] = recurrence(attributes.function, n);
    for (size_t k = order + 1; k-- > 0;) {
      double next = (slope * x + offset) * current[k] - lag * previous[k];
      if (k > 0) next += static_cast<double>(k) * slope * current[k - 1];
      previous[k] = current[k];
      current[k] = next / divisor;
    }
  }
  return current[order];
}

/// The neighbour of `x` among the values of `dtype`.
double next_after(double x, double towards, DType dtype) {
  const double nudged = std::nextafter(x, towards);
  if (dtype == DType::Float64 || x == towards || std::isnan(nudged)) return nudged;
  const int fraction_bits = dtype == DType::Float32 ? 23 : (dtype == DType::Float16 ? 10 : 7);
  const int top_exponent = dtype == DType::Float16 ? 15 : 127;
  if (std::isinf(x)) {
    return std::copysign(std::ldexp(2 - std::ldexp(1.0, -fraction_bits), top_exponent), x);
  }
  const double gap =
      std::ldexp(1.0, std::max(std::ilogb(nudged), 1 - top_exponent) - fraction_bits);
  return gap * (towards > x ? std::ceil(nudged / gap) : std::floor(nudged / gap));
}

double evaluate(const Attributes& attributes, double x, double y, DType dtype) {
  int exponent = 0;
  switch (attributes.function) {
    case AiryAi:
      return scalar::airy_ai(x);
    case AiryAiSlope:
      return scalar::airy_ai_slope(x);
    case BesselJ0:
      return ::j0(x);
    case BesselJ1:
      return ::j1(x);
    case BesselY0:
      return ::y0(x);
    case BesselY1:
      return ::y1(x);
    case BesselI0:
    case BesselI1:
      return scalar::bessel_i(attributes.function == BesselI1 ? 1 : 0, x);
    case BesselK0:
    case BesselK1:
      return scalar::bessel_k(attributes.function == BesselK1 ? 1 : 0, x);
    case ScaledI0:
    case ScaledI1:
      return scalar::scaled_bessel_i(attributes.function == ScaledI1 ? 1 : 0, x);
    case ScaledK0:
    case ScaledK1:
      return scalar::scaled_bessel_k(attributes.function == ScaledK1 ? 1 : 0, x);
    case Erfcx:
      return scalar::erfcx(x);
    case Mantissa:
      return std::frexp(x, &exponent);
    case Exponent:
      return std::isfinite(x) && x != 0 ? std::ilogb(x) + 1 : 0;
    case LowerGamma:
      return scalar::lower_gamma(x, y);
    case UpperGamma:
      return scalar::upper_gamma(x, y);
    case GammaQuantileSlope:
      return scalar::gamma_quantile_slope(x, y);
    case Zeta:
      return scalar::zeta(x, y);
    case NextAfter:
      return next_after(x, y, dtype);
    default:
      return attributes.derivative == 0
                 ? polynomial<0>(attributes, x, y)
                 : polynomial<Attributes::kMostDerivatives>(attributes, x, y);
  }
}

void special_function(const Attributes& attributes, ViewSpan inputs, ViewSpan outputs) {
  const DType dtype = outputs[0].dtype;
  const DType compute = dtype == DType::Float64 ? dtype : DType::Float32;
  const StagedInput first(inputs[0], compute);
  const StagedInput second(attributes.is_binary() ? inputs[1] : first.view(), compute);
  const StagedOutput result(outputs[0], compute);
  const auto fill = [&]<typename T>(T* values) {
    const T* x = first.data<T>();
    const T* y = second.data<T>();
    parallel_for(outputs[0].numel(), grain_for(32), [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) {
        values[i] = static_cast<T>(evaluate(attributes, x[i], y[i], dtype));
      }
    });
  };
  compute == DType::Float64 ? fill(result.data<double>()) : fill(result.data<float>());
  result.commit();
}

const KernelRegistration<Attributes, special_function> kSpecialFunction;

}  // namespace
}  // namespace plait::cpu
