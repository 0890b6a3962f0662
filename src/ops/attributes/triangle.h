#pragma once

#include <cstdint>
#include <string_view>

#include "core/fields.h"
#include "core/kernel_type.h"

namespace plait {

/// From a batch of matrices, gives them with zeros on one side of a diagonal.
struct TriangleAttributes {
  static constexpr std::string_view kName = "triangle";
  static constexpr KernelTraits kTraits{.moves_elements = true};
  /// In [-rows, columns].
  int64_t diagonal = 0;
  /// Whether the upper side is kept.
  bool upper = false;
  PLAIT_FIELDS(TriangleAttributes, diagonal, upper)

  friend bool operator==(const TriangleAttributes&, const TriangleAttributes&) = default;
};

}  // namespace plait
