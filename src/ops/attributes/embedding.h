#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "core/fields.h"

namespace plait {

/// From a matrix, a vector of its row numbers, n + 1 ascending bounds within that vector, and
/// optional factors for its elements, gives n sums of scaled rows, added in order.
struct BagSumAttributes {
  static constexpr std::string_view kName = "embedding_bag";
  /// A row that is left out.
  std::optional<int64_t> padding{};
  /// Divides each sum by the number of its rows, unless there are none.
  bool mean = false;
  PLAIT_FIELDS(BagSumAttributes, padding, mean)

  friend bool operator==(const BagSumAttributes&, const BagSumAttributes&) = default;
};

}  // namespace plait
