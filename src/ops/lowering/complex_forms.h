#pragma once

#include <span>
#include <string_view>

#include "ops/lowering/parts.h"
#include "ops/pointwise/pointwise.h"

namespace plait {

/// Derivatives are always written as those of a holomorphic function, of which a real result is the
/// real part. The backward pass conjugates them.
struct ComplexForm {
  /// The value, where the formula does not hold for complex numbers, or would be inaccurate.
  Parts (*value)(std::span<const Parts> operands) = nullptr;
  /// The formula and derivatives to use for complex numbers, where the real ones do not hold.
  Formula (*formula)(const Variables& v) = nullptr;
  bool gives_real = false;
  /// Whether the formula gets the conjugate of the first operand.
  bool conjugates = false;
  bool takes_float8 = false;
};

/// That of a row of plait/pointwise_table.h; null if it has none.
const ComplexForm* complex_form_of_row(std::string_view name);

}  // namespace plait
