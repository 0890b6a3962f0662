#pragma once

#include <string_view>

#include "ops/pointwise/pointwise.h"

namespace plait {

/// PyTorch's promotion: 0-d tensors count only if they are of a higher kind (bool, integer,
/// floating point, complex) than all other tensors, and numbers only if of a higher kind than
/// those.
DType promote(OperandSpan operands);

struct PointwiseTypes {
  /// What the operands promote to.
  DType common;
  DType result;
  DType compute;
};

/// Applies a rule, or throws if it refuses these operands.
PointwiseTypes resolve_types(std::string_view op, Rule rule, OperandSpan operands);

/// A tensor's dtype, or the widest of a number's kind.
DType own_dtype(const Operand& operand);

/// True for a negative number, and for a tensor of a signed dtype.
bool may_be_negative(const Operand& operand);

}  // namespace plait
