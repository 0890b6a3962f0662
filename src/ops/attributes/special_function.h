#pragma once

#include <cstdint>
#include <string_view>

#include "core/fields.h"

namespace plait {

/// The functions that are too long to be formulas. Saved graphs hold these numbers.
enum class SpecialFunction : uint8_t {
  // Of x.
  AiryAi,
  AiryAiSlope,
  BesselJ0,
  BesselJ1,
  BesselY0,
  BesselY1,
  BesselI0,
  BesselI1,
  BesselK0,
  BesselK1,
  ScaledI0,
  ScaledI1,
  ScaledK0,
  ScaledK1,
  Erfcx,
  Mantissa,
  Exponent,
  // Of two inputs.
  LowerGamma,
  UpperGamma,
  /// Of (a, x): how fast the quantile x of the gamma distribution moves with its shape a.
  GammaQuantileSlope,
  Zeta,
  NextAfter,
  // Of x and a degree.
  ChebyshevT,
  ChebyshevU,
  ChebyshevV,
  ChebyshevW,
  HermiteH,
  HermiteHe,
  Laguerre,
  Legendre,
};

/// The function of each element of its one or two inputs, which have the result's shape and dtype.
/// It is computed in float64 and rounded once.
struct SpecialFunctionAttributes {
  static constexpr std::string_view kName = "special_function";
  static constexpr int64_t kMostDerivatives = 15;
  /// Polynomials take a step for each degree, and are NaN beyond this one.
  static constexpr int64_t kHighestDegree = int64_t{1} << 20;

  SpecialFunction function = SpecialFunction::AiryAi;
  /// How often a polynomial is differentiated.
  int64_t derivative = 0;
  PLAIT_FIELDS(SpecialFunctionAttributes, function, derivative)

  bool is_binary() const { return function >= SpecialFunction::LowerGamma; }
  bool is_polynomial() const { return function >= SpecialFunction::ChebyshevT; }

  friend bool operator==(const SpecialFunctionAttributes&,
                         const SpecialFunctionAttributes&) = default;
};

}  // namespace plait
