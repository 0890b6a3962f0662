#pragma once

#include <string_view>

#include "core/fields.h"
#include "core/kernel_type.h"
#include "core/layout.h"

namespace plait {

/// From the input, gives a copy in which each of `dims` runs backwards.
struct FlipAttributes {
  static constexpr std::string_view kName = "flip";
  static constexpr KernelTraits kTraits{.moves_elements = true};
  DimSet dims;
  PLAIT_FIELDS(FlipAttributes, dims)

  friend bool operator==(const FlipAttributes&, const FlipAttributes&) = default;
};

}  // namespace plait
