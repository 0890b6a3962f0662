#pragma once

#include <cstdint>
#include <string_view>

#include "core/fields.h"

namespace plait {

/// From sorted sequences and values of the same dtype, gives the place of each value, as int64.
/// There is one sequence, or one for each row of the values.
struct SearchSortedAttributes {
  static constexpr std::string_view kName = "searchsorted";
  bool right = false;
  PLAIT_FIELDS(SearchSortedAttributes, right)

  friend bool operator==(const SearchSortedAttributes&, const SearchSortedAttributes&) = default;
};

/// From a vector of the ascending ends of runs, gives each position below `length` its run's
/// number.
struct RunNumbersAttributes {
  static constexpr std::string_view kName = "run_numbers";
  int64_t length = 0;
  PLAIT_FIELDS(RunNumbersAttributes, length)

  friend bool operator==(const RunNumbersAttributes&, const RunNumbersAttributes&) = default;
};

}  // namespace plait
