#pragma once

#include <cstdint>
#include <string_view>

#include "core/fields.h"
#include "core/random_stream.h"

namespace plait {

/// Saved graphs hold these numbers.
enum class RejectionLaw : uint8_t {
  /// Of a shape, with a rate of 1.
  Gamma,
  /// Of a concentration, around 0.
  VonMises,
  /// Of a count and a probability.
  Binomial,
};

/// One sample for each element of the law's parameters, which have the result's shape and dtype.
/// Parameters outside the law's domain give NaN. Runs of elements draw as PoissonAttributes says.
struct RejectionSamplerAttributes {
  static constexpr std::string_view kName = "rejection_sampler";
  static constexpr int64_t kRun = 1024;
  RandomStream stream;
  RejectionLaw law = RejectionLaw::Gamma;
  PLAIT_FIELDS(RejectionSamplerAttributes, stream, law)

  friend bool operator==(const RejectionSamplerAttributes&,
                         const RejectionSamplerAttributes&) = default;
};

}  // namespace plait
