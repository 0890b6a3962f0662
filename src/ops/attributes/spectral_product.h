#pragma once

#include <string_view>

#include "core/fields.h"

namespace plait {

/// One complex matrix product for each frequency. Inputs: a (m, k, frequencies, 2) and b (k, n,
/// frequencies, 2), which hold real and imaginary parts. The result is (m, n, frequencies, 2).
struct SpectralProductAttributes {
  static constexpr std::string_view kName = "spectral_product";
  bool conjugate_a = false;
  bool conjugate_b = false;
  PLAIT_FIELDS(SpectralProductAttributes, conjugate_a, conjugate_b)
};

}  // namespace plait
