// Vector functions that are right over their whole domain. Highway's own have limited ranges and
// leave infinities and NaN unspecified.

// Highway includes this once for each target, so the guard toggles.
#if defined(PLAIT_CPU_MATH_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef PLAIT_CPU_MATH_INL_H_
#undef PLAIT_CPU_MATH_INL_H_
#else
#define PLAIT_CPU_MATH_INL_H_
#endif

#include <hwy/contrib/math/math-inl.h>
#include <hwy/highway.h>

#include <array>
#include <cmath>
#include <limits>
#include <type_traits>

#include "backends/cpu/simd/coefficients.h"

HWY_BEFORE_NAMESPACE();
namespace plait::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

/// Applies a scalar function to each lane.
template <class D, class V = hn::Vec<D>, typename T = hn::TFromD<D>>
HWY_NOINLINE V map_lanes(D d, V x, T (*function)(T)) {
  HWY_ALIGN T lanes[hn::MaxLanes(D())];
  hn::Store(x, d, lanes);
  for (size_t i = 0; i < hn::Lanes(d); ++i) lanes[i] = function(lanes[i]);
  return hn::Load(d, lanes);
}

/// The lanes that are in [low, high], and not NaN.
template <class D, class V = hn::Vec<D>>
HWY_INLINE auto within(D d, V x, hn::TFromD<D> low, hn::TFromD<D> high) {
  return hn::And(hn::Ge(x, hn::Set(d, low)), hn::Le(x, hn::Set(d, high)));
}

/// `fast` in the lanes where it `is_right`, and `function` of `x` in the others. A lane's result
/// must not depend on its neighbours, which may be padding that holds anything.
template <class D, class V = hn::Vec<D>, typename T = hn::TFromD<D>>
HWY_INLINE V mended(D d, hn::Mask<D> is_right, V fast, V x, T (*function)(T)) {
  if (HWY_LIKELY(hn::AllTrue(d, is_right))) return fast;
  return hn::IfThenElse(is_right, fast, map_lanes(d, x, function));
}

/// Some approximations have only a float's accuracy.
template <class D>
inline constexpr bool kHasDoubles = std::is_same_v<hn::TFromD<D>, double>;

/// For functions that map zero to itself, whose approximations lose its sign.
template <class D, class V = hn::Vec<D>>
HWY_INLINE V keeping_zeros(D d, V x, V result) {
  return hn::IfThenElse(hn::Eq(x, hn::Zero(d)), x, result);
}

/// Coefficients run from the highest power down.
template <class D, typename T, size_t N, class V = hn::Vec<D>>
HWY_INLINE V polynomial(D d, V x, const std::array<T, N>& coefficients) {
  V sum = hn::Set(d, coefficients[0]);
#pragma GCC unroll 16
  for (size_t i = 1; i < N; ++i) sum = hn::MulAdd(sum, x, hn::Set(d, coefficients[i]));
  return sum;
}

/// NaN stays NaN.
template <class D, class V = hn::Vec<D>>
HWY_INLINE V clamped(D d, V x, hn::TFromD<D> low, hn::TFromD<D> high) {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2
  // These give their second operand if either is NaN.
  return hn::Min(hn::Set(d, high), hn::Max(hn::Set(d, low), x));
#else
  return hn::IfThenElse(hn::IsNaN(x), x, hn::Min(hn::Set(d, high), hn::Max(hn::Set(d, low), x)));
#endif
}

/// x * 2^n in floats, rounded once. `n` is whole, and at most 250 in size.
template <class D, class V = hn::Vec<D>>
HWY_INLINE V times_power_of_two(D d, V x, V n) {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3
  if constexpr (sizeof(V) == 64) return V{_mm512_maskz_scalef_ps(0xFFFF, x.raw, n.raw)};
#endif
  const hn::RebindToSigned<D> integers;
  const auto power = [&](auto exponent) HWY_ATTR {
    return hn::BitCast(d, hn::ShiftLeft<23>(hn::Add(exponent, hn::Set(integers, 127))));
  };
  const auto whole = hn::ConvertTo(integers, hn::IfThenZeroElse(hn::IsNaN(n), n));
  const auto half = hn::ShiftRight<1>(whole);
  return hn::Mul(hn::Mul(x, power(half)), power(hn::Sub(whole, half)));
}

template <class D, class V = hn::Vec<D>>
HWY_INLINE V vector_exp(D d, V x) {
  if constexpr (kHasDoubles<D>) {
    // Masked scores are -inf, and must stay on the fast path. At the bound the result is 0.
    const V fast = hn::Exp(d, hn::Max(x, hn::Set(d, -1100.0)));
    return mended(d, within(d, x, -std::numeric_limits<double>::infinity(), 700.0), fast, x,
                  std::exp);
  } else {
    using namespace exp_numbers;
    V rest = clamped(d, x, kLowest, kHighest);
    const V rounder = hn::Set(d, kRounder);
    const V n = hn::Sub(hn::MulAdd(rest, hn::Set(d, kInverseLog2), rounder), rounder);
    for (const float part : kMinusLog2) rest = hn::MulAdd(n, hn::Set(d, part), rest);
    return times_power_of_two(d, polynomial(d, rest, kSeries), n);
  }
}

template <class D, class V = hn::Vec<D>>
HWY_INLINE V vector_expm1(D d, V x) {
  return mended(d, within(d, x, -80.0F, 80.0F), keeping_zeros(d, x, hn::Expm1(d, x)), x,
                std::expm1);
}

template <class D, class V = hn::Vec<D>>
HWY_INLINE V vector_log(D d, V x) {
  using Limits = std::numeric_limits<float>;
  return mended(d, within(d, x, Limits::min(), Limits::max()), hn::Log(d, x), x, std::log);
}

template <class D, class V = hn::Vec<D>>
HWY_INLINE V vector_log1p(D d, V x) {
  return mended(d, within(d, x, -0.999F, 1e30F), hn::Log1p(d, x), x, std::log1p);
}

template <class D, class V = hn::Vec<D>>
HWY_INLINE V vector_sin(D d, V x) {
  if constexpr (kHasDoubles<D>) return map_lanes(d, x, std::sin);
  return mended(d, within(d, x, -39000.0F, 39000.0F), keeping_zeros(d, x, hn::Sin(d, x)), x,
                std::sin);
}

/// In doubles Highway's cosine of 0 is not quite 1, so those go to the C library.
template <class D, class V = hn::Vec<D>>
HWY_INLINE V vector_cos(D d, V x) {
  if constexpr (kHasDoubles<D>) return map_lanes(d, x, std::cos);
  return mended(d, within(d, x, -39000.0F, 39000.0F), hn::Cos(d, x), x, std::cos);
}

template <class D, class V = hn::Vec<D>>
HWY_INLINE V vector_tanh(D d, V x) {
  return hn::IfThenElse(hn::IsNaN(x), x, hn::Tanh(d, x));
}

template <class D, class V = hn::Vec<D>>
HWY_INLINE V vector_erf(D d, V x) {
  if constexpr (kHasDoubles<D>) return map_lanes(d, x, std::erf);
  using namespace erf_numbers;
  const V one = hn::Set(d, 1.0F);
  const V size = hn::Min(hn::Abs(x), hn::Set(d, kHighest));
  const V near = hn::Mul(size, polynomial(d, hn::Mul(size, size), kNear));
  const V root = polynomial(d, hn::Sub(size, one), kFar);
  const V half_power = hn::Mul(hn::Mul(root, root), hn::Mul(root, root));
  const V far = hn::NegMulAdd(half_power, half_power, one);
  return hn::IfThenElse(hn::IsNaN(x), x,
                        hn::CopySign(hn::IfThenElse(hn::Lt(size, one), near, far), x));
}

/// The larger of each pair of lanes, or NaN if either is.
template <class V>
HWY_INLINE V max_or_nan(V a, V b) {
  if constexpr (std::is_integral_v<hn::TFromV<V>>) {
    return hn::Max(a, b);
  } else {
    return hn::IfThenElse(hn::Or(hn::Gt(a, b), hn::IsNaN(a)), a, b);
  }
}

template <class V>
HWY_INLINE V min_or_nan(V a, V b) {
  if constexpr (std::is_integral_v<hn::TFromV<V>>) {
    return hn::Min(a, b);
  } else {
    return hn::IfThenElse(hn::Or(hn::Lt(a, b), hn::IsNaN(a)), a, b);
  }
}

}  // namespace plait::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
