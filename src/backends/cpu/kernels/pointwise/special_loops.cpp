#include "backends/cpu/kernels/pointwise/special_loops.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <limits>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/kernels/pointwise/special_loops.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace plait::cpu::HWY_NAMESPACE {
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

/// Runs the recurrence on the polynomials and their derivatives together, up to the highest degree.
/// Each element takes its value as its own degree goes by.
void polynomials(const Attributes& attributes, double* HWY_RESTRICT values,
                 const double* HWY_RESTRICT degrees, int64_t count) {
  using Run = std::array<double, kPolynomialRun>;
  const int64_t order = attributes.derivative;
  Run x;
  std::array<Run, Attributes::kMostDerivatives + 1> current;
  std::array<Run, Attributes::kMostDerivatives + 1> previous;
  for (int64_t k = 0; k <= order; ++k) {
    current[k].fill(k == 0 ? 1 : 0);
    previous[k].fill(0);
  }
  constexpr auto kHighest = static_cast<double>(Attributes::kHighestDegree);
  int32_t highest = 0;
  for (int64_t i = 0; i < count; ++i) {
    const bool is_valid = degrees[i] <= kHighest;
    x[i] = values[i];
    values[i] = !is_valid          ? std::numeric_limits<double>::quiet_NaN()
                : degrees[i] <= -1 ? 0
                                   : current[order][i];
    highest = std::max(highest, static_cast<int32_t>(is_valid && degrees[i] > 0 ? degrees[i] : 0));
  }
  for (double n = 0; n < highest; ++n) {
    const auto [slope, offset, lag, divisor] = recurrence(attributes.function, n);
    for (int64_t k = order; k >= 0; --k) {
      for (int64_t i = 0; i < count; ++i) {
        double next = (slope * x[i] + offset) * current[k][i] - lag * previous[k][i];
        if (k > 0) next += static_cast<double>(k) * slope * current[k - 1][i];
        previous[k][i] = current[k][i];
        current[k][i] = divisor == 1 ? next : next / divisor;
      }
    }
    for (int64_t i = 0; i < count; ++i) {
      const double value = current[order][i];
      values[i] = n + 1 <= degrees[i] && degrees[i] <= kHighest ? value : values[i];
    }
  }
}

/// On the bits of any floating-point dtype, whose magnitudes count up as its values grow.
template <typename Bits>
HWY_INLINE Bits next_after(Bits x, Bits towards, Bits infinity) {
  constexpr Bits kSign = Bits{1} << (8 * sizeof(Bits) - 1);
  const Bits size = x & ~kSign;
  const Bits other_size = towards & ~kSign;
  const bool grows = ((x ^ towards) & kSign) == 0 && other_size > size;
  const Bits step = size == 0 ? (towards & kSign) + 1 : (grows ? x + 1 : x - 1);
  const bool stays = x == towards || (size | other_size) == 0;
  return size > infinity ? x : (stays || other_size > infinity ? towards : step);
}

template <typename Bits>
void step_bits(void* result, const void* x, const void* towards, int64_t count, Bits infinity) {
#pragma omp simd
  for (int64_t i = 0; i < count; ++i) {
    static_cast<Bits*>(result)[i] =
        next_after(static_cast<const Bits*>(x)[i], static_cast<const Bits*>(towards)[i], infinity);
  }
}

void neighbours(DType dtype, void* result, const void* x, const void* towards, int64_t count) {
  if (is_half(dtype)) {
    step_bits(result, x, towards, count,
              dtype == DType::Float16 ? Float16(HUGE_VALF).bits : BFloat16(HUGE_VALF).bits);
  } else if (dtype == DType::Float32) {
    step_bits(result, x, towards, count, std::bit_cast<uint32_t>(HUGE_VALF));
  } else {
    step_bits(result, x, towards, count, std::bit_cast<uint64_t>(HUGE_VAL));
  }
}

}  // namespace
}  // namespace plait::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace plait::cpu {

HWY_EXPORT(polynomials);
HWY_EXPORT(neighbours);

void evaluate_polynomials(const SpecialFunctionAttributes& attributes, double* x,
                          const double* degrees, int64_t count) {
  HWY_DYNAMIC_DISPATCH(polynomials)(attributes, x, degrees, count);
}

void step_towards(DType dtype, void* result, const void* x, const void* towards, int64_t count) {
  HWY_DYNAMIC_DISPATCH(neighbours)(dtype, result, x, towards, count);
}

}  // namespace plait::cpu
#endif
