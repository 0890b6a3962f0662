#pragma once

#include <string_view>

#include "core/fields.h"

namespace plait {

/// Inputs, which are also the outputs: a float32 tensor without gaps in memory, and a 0-d bool. The
/// first is multiplied by `factor`. The second becomes false if any value was not finite.
struct UnscaleAttributes {
  static constexpr std::string_view kName = "unscale";
  float factor = 1;
  PLAIT_FIELDS(UnscaleAttributes, factor)
};

}  // namespace plait
