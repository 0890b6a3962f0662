#pragma once

#include <cstdint>
#include <string_view>

#include "core/fields.h"

namespace plait {

/// One input. The outputs, with size 1 in `dim`, are the extreme values and their first int64
/// positions. NaN is more extreme than any number.
struct ExtremeAttributes {
  static constexpr std::string_view kName = "extreme";
  int64_t dim = 0;
  bool largest = true;
  PLAIT_FIELDS(ExtremeAttributes, dim, largest)

  bool operator==(const ExtremeAttributes&) const = default;
};

}  // namespace plait
