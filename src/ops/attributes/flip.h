#pragma once

#include <string_view>

#include "core/layout.h"

namespace plait {

/// From the input, gives a copy in which each of `dims` runs backwards.
struct FlipAttributes {
  static constexpr std::string_view kName = "flip";
  DimSet dims;

  friend bool operator==(const FlipAttributes&, const FlipAttributes&) = default;
};

}  // namespace plait
