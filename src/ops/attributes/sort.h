#pragma once

#include <cstdint>
#include <string_view>

#include "core/fields.h"

namespace plait {

/// One input. The outputs are some of its values along `dim`, and their int64 positions. NaN is
/// larger than every number, and equal values keep their order.
struct SortAttributes {
  static constexpr std::string_view kName = "sort";

  /// The last three give one value, as the ops of their names do.
  enum class Pick : uint8_t { Range, Median, NanMedian, Mode };

  int64_t dim = 0;
  Pick pick = Pick::Range;
  /// The range of places in the sorted order.
  int64_t first = 0;
  int64_t count = 1;
  bool descending = false;
  PLAIT_FIELDS(SortAttributes, dim, pick, first, count, descending)

  bool operator==(const SortAttributes&) const = default;
};

}  // namespace plait
