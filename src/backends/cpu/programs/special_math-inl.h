// The vector functions that only Programs use. As in math-inl.h, each is right over its whole
// domain. Polynomials are least-squares fits of the relative error on Chebyshev nodes.

// Highway includes this once for each target, so the guard toggles.
#if defined(PLAIT_CPU_SPECIAL_MATH_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef PLAIT_CPU_SPECIAL_MATH_INL_H_
#undef PLAIT_CPU_SPECIAL_MATH_INL_H_
#else
#define PLAIT_CPU_SPECIAL_MATH_INL_H_
#endif

#include <numbers>

#include "backends/cpu/programs/special_functions.h"
#include "backends/cpu/simd/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace plait::cpu::HWY_NAMESPACE {

template <class D>
inline constexpr int kMantissaBits = std::numeric_limits<hn::TFromD<D>>::digits - 1;
template <class D>
inline constexpr int kExponentBias = std::numeric_limits<hn::TFromD<D>>::max_exponent - 1;
template <class D>
inline constexpr auto kMantissaUnit = static_cast<hn::TFromD<D>>(1ULL << kMantissaBits<D>);

template <class D>
HWY_INLINE hn::Vec<D> constant(D d, double value) {
  return hn::Set(d, static_cast<hn::TFromD<D>>(value));
}

/// Applies a scalar function to each pair of lanes, in double.
template <class D, class V = hn::Vec<D>, typename T = hn::TFromD<D>>
HWY_NOINLINE V map_pairs(D d, V a, V b, double (*function)(double, double)) {
  HWY_ALIGN T first[hn::MaxLanes(D())];
  HWY_ALIGN T second[hn::MaxLanes(D())];
  hn::Store(a, d, first);
  hn::Store(b, d, second);
  for (size_t i = 0; i < hn::Lanes(d); ++i)
    first[i] = static_cast<T>(function(first[i], second[i]));
  return hn::Load(d, first);
}

/// `mended` for functions of two arguments.
template <class D, class V = hn::Vec<D>>
HWY_INLINE V mended_pairs(D d, hn::Mask<D> is_right, V fast, V a, V b,
                          double (*function)(double, double)) {
  if (HWY_LIKELY(hn::AllTrue(d, is_right))) return fast;
  return hn::IfThenElse(is_right, fast, map_pairs(d, a, b, function));
}

/// Exact for whole numbers.
template <class D, class V = hn::Vec<D>>
HWY_INLINE V vector_exp2(D d, V x) {
  const V whole = hn::Round(x);
  // This sum has the biased exponent in its lowest bits.
  const V biased = hn::Add(whole, hn::Set(d, kMantissaUnit<D> + kExponentBias<D>));
  const auto power =
      hn::ShiftLeft<kMantissaBits<D>>(hn::BitCast(hn::RebindToUnsigned<D>(), biased));
  const V rest = hn::Mul(hn::Sub(x, whole), constant(d, std::numbers::ln2));
  // So small an exponent needs no reduction, and a float few terms of Taylor's series.
  constexpr std::array kTerms = {1.0F / 5040, 1.0F / 720, 1.0F / 120, 1.0F / 24,
                                 1.0F / 6,    0.5F,       1.0F,       1.0F};
  const V fraction = kHasDoubles<D> ? hn::Exp(d, rest) : polynomial(d, rest, kTerms);
  return mended(d, within(d, x, 1 - kExponentBias<D>, kExponentBias<D>),
                hn::Mul(fraction, hn::BitCast(d, power)), x, std::exp2);
}

/// The exponent is taken out first, so that powers of the base give whole numbers.
template <int kBase, class D, class V = hn::Vec<D>, typename T = hn::TFromD<D>>
HWY_INLINE V vector_log_to_base(D d, V x) {
  using Limits = std::numeric_limits<T>;
  const auto is_right = within(d, x, Limits::min(), Limits::max() / 4);
  const hn::RebindToUnsigned<D> bits;
  const V power =
      hn::And(hn::Mul(x, constant(d, std::numbers::sqrt2)), hn::Set(d, Limits::infinity()));
  const V biased = hn::BitCast(d, hn::ShiftRight<kMantissaBits<D>>(hn::BitCast(bits, power)));
  const V exponent = hn::Sub(hn::Or(biased, hn::Set(d, kMantissaUnit<D>)),
                             hn::Set(d, kMantissaUnit<D> + kExponentBias<D>));
  const V rest = hn::Log(d, hn::Div(x, power));
  if constexpr (kBase == 2) {
    return mended(d, is_right, hn::MulAdd(rest, constant(d, std::numbers::log2e), exponent), x,
                  std::log2);
  }
  // log10(2) in two parts. The first is short enough for its product to be exact.
  const V low = hn::MulAdd(rest, constant(d, std::numbers::log10e),
                           hn::Mul(exponent, constant(d, 4.605038981195213739e-6)));
  return mended(d, is_right, hn::MulAdd(exponent, constant(d, 0.301025390625), low), x, std::log10);
}

/// The float polynomial is of atan(r) / r in r^2 on [0, 1].
template <class D, class V = hn::Vec<D>, typename T = hn::TFromD<D>>
HWY_INLINE V vector_atan2(D d, V y, V x) {
  using Limits = std::numeric_limits<T>;
  const V height = hn::Abs(y);
  const V width = hn::Abs(x);
  const V ratio = hn::Div(hn::Min(height, width), hn::Max(height, width));
  V angle;
  if constexpr (std::is_same_v<T, float>) {
    constexpr std::array kFit = {2.78170779e-03F,  -1.57938357e-02F, 4.22410369e-02F,
                                 -7.46577904e-02F, 1.06226534e-01F,  -1.41989201e-01F,
                                 1.99920177e-01F,  -3.33330452e-01F, 1.0F};
    angle = hn::Mul(ratio, polynomial(d, hn::Mul(ratio, ratio), kFit));
  } else {
    angle = hn::Atan(d, ratio);
  }
  const V half_turn = constant(d, std::numbers::pi);
  const V quarter_turn = constant(d, std::numbers::pi / 2);
  angle = hn::IfThenElse(hn::Gt(height, width), hn::Sub(quarter_turn, angle), angle);
  angle = hn::IfThenElse(hn::Lt(x, hn::Zero(d)), hn::Sub(half_turn, angle), angle);
  return mended_pairs(d, within(d, hn::Add(height, width), Limits::min(), Limits::max()),
                      hn::CopySign(angle, y), y, x, std::atan2);
}

/// The polynomial is of erfc(x) * exp(x^2) / t in t - 1/2, where t = 2 / (2 + x), up to x = 10.2.
template <class D, class V = hn::Vec<D>>
HWY_INLINE V vector_erfc(D d, V x) {
  if constexpr (kHasDoubles<D>) return map_lanes(d, x, std::erfc);
  constexpr std::array kFit = {1.29315481e-02F,  -6.82030097e-02F, 4.62015010e-02F, 9.75040644e-02F,
                               -1.02932252e-01F, -1.72033682e-01F, 1.45742163e-01F, 5.58943331e-01F,
                               6.87160969e-01F,  5.10791361e-01F};
  const V two = constant(d, 2);
  const V size = hn::Min(hn::Abs(x), constant(d, 10.2));
  const V t = hn::Div(two, hn::Add(two, size));
  // The exponential magnifies the rounding of the square, so that is found and undone.
  const V square = hn::Mul(size, size);
  const V coarse = hn::Mul(hn::Round(hn::Mul(size, constant(d, 256))), constant(d, 1.0 / 256));
  const V lost =
      hn::MulAdd(hn::Sub(size, coarse), hn::Add(size, coarse), hn::MulSub(coarse, coarse, square));
  const V scaled = hn::Mul(t, polynomial(d, hn::Sub(t, constant(d, 0.5)), kFit));
  const V tail = hn::Mul(hn::NegMulAdd(scaled, lost, scaled), hn::Exp(d, hn::Neg(square)));
  return hn::IfThenElse(hn::IsNaN(x), x,
                        hn::IfThenElse(hn::Lt(x, hn::Zero(d)), hn::Sub(two, tail), tail));
}

/// With w = -log(1 - x^2), the polynomials are of erfinv(x) / x: in w - 2.5 for w up to 5, and in
/// sqrt(w) - 3 for w up to 16.8.
template <class D, class V = hn::Vec<D>>
HWY_INLINE V vector_erfinv(D d, V x, V complement) {
  if constexpr (kHasDoubles<D>) return map_pairs(d, x, complement, inverse_erf);
  constexpr std::array kNear = {
      -8.94141294e-09F, 2.32647999e-08F,  4.68266961e-07F,  -3.46309298e-06F, -4.97306974e-06F,
      2.18345886e-04F,  -1.25272525e-03F, -4.17738827e-03F, 2.46640280e-01F,  1.50140941e+00F};
  constexpr std::array kFar = {
      1.14972572e-04F, -3.10082076e-04F, -5.45724397e-05F, 1.48567138e-03F, -3.59918200e-03F,
      5.68672456e-03F, -7.63680413e-03F, 9.44532920e-03F,  1.00167489e+00F, 2.83297682e+00F};
  const V w = hn::Neg(hn::Log(d, hn::Mul(complement, hn::Sub(constant(d, 2), complement))));
  const V near = polynomial(d, hn::Sub(w, constant(d, 2.5)), kNear);
  const auto is_near = hn::Lt(w, constant(d, 5));
  const V far =
      hn::AllTrue(d, is_near) ? near : polynomial(d, hn::Sub(hn::Sqrt(w), constant(d, 3)), kFar);
  return mended_pairs(d, within(d, complement, 3e-8F, 1.0F),
                      hn::Mul(x, hn::IfThenElse(is_near, near, far)), x, complement, inverse_erf);
}

/// `std::lgamma` writes the sign to a global.
inline double log_gamma(double x, double /*unused*/) {
  int sign = 0;
  return ::lgamma_r(x, &sign);
}

/// Of floats in double lanes, whose spare digits outlast the cancellation near the zeros. Eight
/// steps up, six terms of Stirling's series are enough. Negative numbers are reflected.
template <class D, class V = hn::Vec<D>>
HWY_INLINE V widened_lgamma(D d, V x) {
  constexpr std::array kStirling = {-691.0 / 360360, 1.0 / 1188, -1.0 / 1680,
                                    1.0 / 1260,      -1.0 / 360, 1.0 / 12};
  // Taylor's series of sin(t) / t in t^2.
  constexpr std::array kSine = {1.0 / 355687428096000,
                                -1.0 / 1307674368000,
                                1.0 / 6227020800,
                                -1.0 / 39916800,
                                1.0 / 362880,
                                -1.0 / 5040,
                                1.0 / 120,
                                -1.0 / 6,
                                1.0};
  const V size = hn::Abs(x);
  // The eight factors in pairs, as (s + k) (s + 7 - k) = s (s + 7) + k (7 - k).
  const V outer = hn::Mul(size, hn::Add(size, constant(d, 7)));
  const auto pair = [&](double term) HWY_ATTR { return hn::Add(outer, constant(d, term)); };
  V steps = hn::Mul(hn::Mul(outer, pair(6)), hn::Mul(pair(10), pair(12)));
  const V z = hn::Add(size, constant(d, 8));
  const V inverse = hn::Div(constant(d, 1), z);
  const V series = hn::MulAdd(inverse, polynomial(d, hn::Mul(inverse, inverse), kStirling),
                              hn::Sub(constant(d, 0.91893853320467274178), z));
  const V stirling = hn::MulAdd(hn::Sub(z, constant(d, 0.5)), hn::Log(d, z), series);
  const auto is_negative = hn::Lt(x, hn::Zero(d));
  if (!hn::AllFalse(d, is_negative)) {
    const V rest = hn::Abs(hn::Sub(x, hn::Round(x)));
    const V angle = hn::Mul(rest, constant(d, std::numbers::pi));
    const V sine = hn::Mul(rest, polynomial(d, hn::Mul(angle, angle), kSine));
    steps = hn::IfThenElse(is_negative, hn::Div(steps, hn::Mul(size, sine)), steps);
  }
  const V value = hn::Sub(stirling, hn::Log(d, steps));
  const auto is_root = hn::Or(hn::Eq(x, constant(d, 1)), hn::Eq(x, constant(d, 2)));
  return mended_pairs(
      d, within(d, steps, 1e-300, 1e300),
      hn::IfThenZeroElse(is_root, hn::IfThenElse(is_negative, hn::Neg(value), value)), x, x,
      log_gamma);
}

/// Exact, like the C library's: the remainder is a number of the dtype, which one fused
/// multiply-add finds as long as the quotient is small enough to be whole.
template <class D, class V = hn::Vec<D>>
HWY_INLINE V vector_fmod(D d, V a, V b) {
  const V dividend = hn::Abs(a);
  const V divisor = hn::Abs(b);
  const V quotient = hn::Trunc(hn::Div(dividend, divisor));
  const V rest = hn::NegMulAdd(quotient, divisor, dividend);
  const auto exact = hn::And(hn::Lt(quotient, hn::Set(d, kMantissaUnit<D>)), hn::Eq(rest, rest));
  if (!HWY_NATIVE_FMA || !hn::AllTrue(d, exact)) return map_pairs(d, a, b, std::fmod);
  // The quotient may have been rounded up to a whole number.
  return hn::CopySign(hn::IfThenElse(hn::Lt(rest, hn::Zero(d)), hn::Add(rest, divisor), rest), a);
}

/// Floats raised in double lanes, whose spare digits absorb the error that exp magnifies.
template <class D, class V = hn::Vec<D>>
HWY_INLINE V widened_pow(D d, V x, V y) {
  const V zero = hn::Zero(d);
  const V size = hn::Abs(x);
  // A zero base has a logarithm that makes every exponent but 0 leave the range of floats.
  const V logarithm = hn::IfThenElse(hn::Eq(x, zero), constant(d, -1e100), hn::Log(d, size));
  const V exponent = hn::Max(hn::Min(hn::Mul(logarithm, y), constant(d, 200)), constant(d, -200));
  const V power = hn::Exp(d, exponent);
  const V half = hn::Mul(y, constant(d, 0.5));
  const V signed_power =
      hn::IfThenElse(hn::Eq(hn::Floor(half), half), power, hn::CopySign(power, x));
  const V fractional = hn::IfThenElse(hn::Lt(x, zero), hn::NaN(d), power);
  return mended_pairs(
      d, within(d, hn::Add(size, hn::Abs(y)), 0, std::numeric_limits<double>::max()),
      hn::IfThenElse(hn::Eq(hn::Floor(y), y), signed_power, fractional), x, y, std::pow);
}

}  // namespace plait::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
