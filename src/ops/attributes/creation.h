#pragma once

#include <string_view>

#include "core/fields.h"
#include "plait/scalar.h"

namespace plait {

/// No inputs. Element i of the 1-D output is start + i * step, in int64 if the output is of an
/// integer dtype and otherwise in float64.
struct ArangeAttributes {
  static constexpr std::string_view kName = "arange";
  Scalar start;
  Scalar step;
  PLAIT_FIELDS(ArangeAttributes, start, step)
};

}  // namespace plait
