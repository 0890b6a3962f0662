#include "ops/attributes/special_function.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <cmath>
#include <limits>
#include <memory>
#include <tuple>

#include "backends/cpu/kernels/kernels.h"
#include "backends/cpu/kernels/pointwise/interpolant.h"
#include "backends/cpu/kernels/pointwise/scalar_functions.h"
#include "backends/cpu/kernels/pointwise/special_loops.h"
#include "backends/cpu/kernels/staging.h"
#include "backends/cpu/runtime/threads.h"
#include "core/dispatch.h"

namespace plait::cpu {
namespace {

using Attributes = SpecialFunctionAttributes;
using enum SpecialFunction;

double evaluate(SpecialFunction function, double x, double y, scalar::Digits digits) {
  switch (function) {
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
      return scalar::bessel_i(function == BesselI1 ? 1 : 0, x);
    case BesselK0:
    case BesselK1:
      return scalar::bessel_k(function == BesselK1 ? 1 : 0, x);
    case ScaledI0:
    case ScaledI1:
      return scalar::scaled_bessel_i(function == ScaledI1 ? 1 : 0, x);
    case ScaledK0:
    case ScaledK1:
      return scalar::scaled_bessel_k(function == ScaledK1 ? 1 : 0, x);
    case Erfcx:
      return scalar::erfcx(x);
    case LowerGamma:
      return scalar::lower_gamma(x, y, digits);
    case UpperGamma:
      return scalar::upper_gamma(x, y, digits);
    case GammaQuantileSlope:
      return scalar::gamma_quantile_slope(x, y);
    default:
      return scalar::zeta(x, y, digits);
  }
}

/// For the smooth functions of one argument, which come first. Each is made when first used.
const Interpolant& interpolant_of(SpecialFunction function) {
  constexpr auto kCount = static_cast<size_t>(Mantissa);
  static std::array<std::atomic<const Interpolant*>, kCount> made{};
  std::atomic<const Interpolant*>& entry = made[static_cast<size_t>(function)];
  if (entry == nullptr) {
    // Threads that meet here each make their own, so that a fork finds no lock held.
    auto own = std::make_unique<const Interpolant>(
        [=](double x) { return evaluate(function, x, x, scalar::Digits::Double); });
    const Interpolant* none = nullptr;
    if (entry.compare_exchange_strong(none, own.get())) std::ignore = own.release();
  }
  return *entry;
}

/// The mantissa or the exponent of `frexp`. Normal numbers have both in their bits.
template <typename T>
T part_of(SpecialFunction part, T x) {
  using Bits = std::conditional_t<sizeof(T) == 4, int32_t, int64_t>;
  constexpr int kShift = std::numeric_limits<T>::digits - 1;
  constexpr auto kField = std::bit_cast<Bits>(std::numeric_limits<T>::infinity());
  if (!std::isnormal(x)) {
    int exponent = 0;
    const T mantissa = std::frexp(x, &exponent);
    return part == Mantissa ? mantissa : static_cast<T>(std::isfinite(x) ? exponent : 0);
  }
  const Bits excess = (std::bit_cast<Bits>(x) & kField) - std::bit_cast<Bits>(T{0.5});
  return part == Mantissa ? std::bit_cast<T>(std::bit_cast<Bits>(x) - excess)
                          : static_cast<T>(excess >> kShift);
}

template <typename T>
void evaluate_all(const Attributes& attributes, const T* x, const T* y, T* values, int64_t count) {
  constexpr auto kDigits = sizeof(T) == 4 ? scalar::Digits::Float : scalar::Digits::Double;
  const SpecialFunction function = attributes.function;
  if (attributes.is_polynomial()) {
    std::array<double, kPolynomialRun> run;
    std::array<double, kPolynomialRun> degrees;
    for (int64_t i = 0; i < count; i += kPolynomialRun) {
      const int64_t length = std::min(kPolynomialRun, count - i);
      std::copy_n(x + i, length, run.data());
      std::copy_n(y + i, length, degrees.data());
      evaluate_polynomials(attributes, run.data(), degrees.data(), length);
      std::copy_n(run.data(), length, values + i);
    }
  } else if (function == Mantissa || function == Exponent) {
    std::transform(x, x + count, values, [=](T number) { return part_of(function, number); });
  } else if (function < Mantissa && kDigits == scalar::Digits::Float) {
    const Interpolant& interpolant = interpolant_of(function);
    for (int64_t i = 0; i < count; ++i) {
      const double near = interpolant.at(static_cast<float>(x[i]));
      values[i] = static_cast<T>(std::isnan(near) ? evaluate(function, x[i], 0, kDigits) : near);
    }
  } else {
    for (int64_t i = 0; i < count; ++i) {
      values[i] = static_cast<T>(evaluate(function, x[i], y[i], kDigits));
    }
  }
}

void special_function(const Attributes& attributes, ViewSpan inputs, ViewSpan outputs) {
  const bool steps = attributes.function == NextAfter;
  const DType dtype = steps ? outputs[0].dtype : compute_dtype(outputs[0].dtype);
  const StagedInput first(inputs[0], dtype);
  const StagedInput second(attributes.is_binary() ? inputs[1] : first.view(), dtype);
  const StagedOutput result(outputs[0], dtype);
  parallel_for(outputs[0].numel(), grain_for(steps ? 1 : 16), [&](int64_t begin, int64_t end) {
    if (steps) {
      const auto at = [&](const Staged& tensor) {
        return tensor.view().bytes() + begin * itemsize(dtype);
      };
      return step_towards(dtype, at(result), at(first), at(second), end - begin);
    }
    dispatch_float(dtype, [&]<typename T>() {
      evaluate_all(attributes, first.data<T>() + begin, second.data<T>() + begin,
                   result.data<T>() + begin, end - begin);
    });
  });
  result.commit();
}

const KernelRegistration<Attributes, special_function> kSpecialFunction;

}  // namespace
}  // namespace plait::cpu
