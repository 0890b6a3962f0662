#pragma once

#include <string>
#include <string_view>

#include "core/fields.h"
#include "core/kernel_type.h"

namespace plait {

/// Inputs: a bool, then a number for each "{}" in `message`, all of one element. The kernel throws
/// unless the first is true. The one output is a 0-d bool that nothing reads.
struct RequireAttributes {
  static constexpr std::string_view kName = "require";
  static constexpr KernelTraits kTraits{.is_host_work = true};
  std::string message;
  bool throws_value_error = false;
  PLAIT_FIELDS(RequireAttributes, message, throws_value_error)

  friend bool operator==(const RequireAttributes&, const RequireAttributes&) = default;
};

}  // namespace plait
