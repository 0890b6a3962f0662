#pragma once

#include <cstdint>
#include <string_view>

namespace plait {

/// Gives the inputs one after another along `dim`, cast to the output's dtype.
struct CatAttributes {
  static constexpr std::string_view kName = "cat";
  int64_t dim = 0;

  friend bool operator==(const CatAttributes&, const CatAttributes&) = default;
};

}  // namespace plait
