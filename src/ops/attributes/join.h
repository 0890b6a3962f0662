#pragma once

#include <cstdint>
#include <string_view>

#include "core/fields.h"
#include "core/kernel_type.h"

namespace plait {

/// Gives the inputs one after another along `dim`, cast to the output's dtype.
struct CatAttributes {
  static constexpr std::string_view kName = "cat";
  static constexpr KernelTraits kTraits{.moves_elements = true};
  int64_t dim = 0;
  PLAIT_FIELDS(CatAttributes, dim)

  friend bool operator==(const CatAttributes&, const CatAttributes&) = default;
};

}  // namespace plait
