#pragma once

#include <string_view>

namespace plait {

/// From sorted sequences and values of the same dtype, gives the place of each value, as int64.
/// There is one sequence, or one for each row of the values.
struct SearchSortedAttributes {
  static constexpr std::string_view kName = "searchsorted";
  bool right = false;

  friend bool operator==(const SearchSortedAttributes&, const SearchSortedAttributes&) = default;
};

}  // namespace plait
