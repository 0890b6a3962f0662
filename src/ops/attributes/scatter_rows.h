#pragma once

#include <string_view>

#include "core/fields.h"
#include "core/kernel_type.h"

namespace plait {

/// From a table, a vector of n row numbers and n rows of updates, gives the table in which each
/// addressed row is the last of its updates, or their sum. Sums start at zero and go in the order
/// of the index; half types are rounded once, at the end.
struct ScatterRowsAttributes {
  static constexpr std::string_view kName = "scatter_rows";
  static constexpr KernelTraits kTraits{.moves_elements = true};
  bool overwrite = true;
  PLAIT_FIELDS(ScatterRowsAttributes, overwrite)

  friend bool operator==(const ScatterRowsAttributes&, const ScatterRowsAttributes&) = default;
};

}  // namespace plait
