#include "ops/pointwise/promotion.h"

#include <algorithm>
#include <array>
#include <optional>

#include "core/dispatch.h"
#include "core/tensor_impl.h"
#include "plait/ops/pointwise.h"

namespace plait {
namespace {

/// Integers compute in a type that holds every operand, so that none wraps before it is used.
DType compute_type(DType common, OperandSpan operands) {
  DType compute = compute_dtype(common);
  if (is_differentiable(common)) return compute;
  for (const Operand& operand : operands) {
    const DType own = own_dtype(operand);
    if (own == DType::UInt64) return own;
    const bool is_wide = operand.is_tensor() ? compute_dtype(own) == DType::Int64
                                             : !operand.scalar().fits(DType::Int32);
    if (is_wide && compute == DType::Int32) compute = DType::Int64;
  }
  return compute;
}

DType common_type(Rule rule, OperandSpan operands) {
  if (rule == Rule::First) return own_dtype(operands[0]);
  if (rule == Rule::Choose) return promote(operands.subspan(1));
  if (rule == Rule::Logical) {
    DType widest = DType::Bool;
    for (const Operand& operand : operands) {
      // Only zero counts, so integers need no common dtype beyond the one that they compute in.
      const DType own = own_dtype(operand);
      if (!is_wide_unsigned(own)) widest = promote_types(widest, own);
    }
    return widest;
  }
  const DType promoted = promote(operands);
  if (rule == Rule::Widen && promoted == DType::Bool) return DType::Int64;
  return rule == Rule::ToFloat && !is_differentiable(promoted) ? get_default_dtype() : promoted;
}

bool has_complex(OperandSpan operands) {
  return std::ranges::any_of(operands, [](const Operand& x) { return is_complex(own_dtype(x)); });
}

}  // namespace

DType own_dtype(const Operand& operand) {
  if (operand.is_tensor()) return operand.tensor().impl().dtype;
  return operand.is_complex_number() ? DType::Complex128 : operand.scalar().dtype();
}

DType promote(OperandSpan operands) {
  // For tensors with dimensions, 0-d tensors and numbers.
  std::array<std::optional<DType>, 3> groups;
  for (const Operand& operand : operands) {
    DType dtype = own_dtype(operand);
    if (!operand.is_tensor() && is_floating_point(dtype)) dtype = get_default_dtype();
    if (operand.is_complex_number()) dtype = complex_dtype(get_default_dtype());
    if (!operand.is_tensor() && dtype == DType::UInt64) dtype = DType::Int64;
    size_t group = 2;
    if (operand.is_tensor()) group = operand.tensor().impl().layout.rank() == 0 ? 1 : 0;
    groups[group] = promote_types(groups[group].value_or(dtype), dtype);
  }
  DType result = DType::Bool;
  for (const std::optional<DType>& group : groups) {
    if (!group || kind_of(*group) <= kind_of(result)) continue;
    // Those that rank higher keep their precision.
    result = is_floating_point(result) ? complex_dtype(result) : *group;
  }
  return result;
}

PointwiseTypes resolve_types(std::string_view op, Rule rule, OperandSpan operands) {
  const DType common = common_type(rule, operands);
  if (rule == Rule::First && !is_complex(common) && has_complex(operands)) {
    return {common, common, is_floating_point(common) ? complex_dtype(common) : DType::Complex128};
  }
  switch (rule) {
    case Rule::Power:
      PLAIT_CHECK(is_differentiable(common) || operands[1].is_tensor() ||
                      operands[1].scalar().as<double>() >= 0,
                  "{}: Integers to negative integer powers are not allowed, but got {}", op,
                  operands[1].scalar());
      [[fallthrough]];
    case Rule::Numeric:
      PLAIT_CHECK_AS(NotImplementedError, common != DType::Bool,
                     "{}: expected a numeric dtype, but got bool; for masks use ~, &, | or ^", op);
      break;
    case Rule::Floating:
      PLAIT_CHECK_AS(NotImplementedError, is_differentiable(common),
                     "{}: expected a floating-point dtype, but got {}", op, common);
      break;
    case Rule::Integral:
      PLAIT_CHECK_AS(NotImplementedError, is_integer(common),
                     "{}: expected an integer dtype, but got {}", op, common);
      break;
    case Rule::Bitwise:
      PLAIT_CHECK_AS(NotImplementedError, !is_differentiable(common),
                     "{}: expected an integer or bool dtype, but got {}", op, common);
      break;
    case Rule::Choose:
      PLAIT_CHECK(own_dtype(operands[0]) == DType::Bool,
                  "{}: expected a bool condition, but got {}", op, own_dtype(operands[0]));
      break;
    default:
      break;
  }
  const bool gives_bool = rule == Rule::Compare || rule == Rule::Logical;
  const DType compute = compute_type(common, operands);
  if (compute == DType::UInt64 && common != DType::UInt64 && rule != Rule::Logical) {
    for (const Operand& operand : operands) {
      PLAIT_CHECK(operand.is_tensor() || own_dtype(operand) != DType::UInt64,
                  "{}: expected an integer that fits int64 beside {}, but got {}", op, common,
                  operand.scalar());
    }
  }
  return {common, gives_bool ? DType::Bool : common, compute};
}

bool may_be_negative(const Operand& operand) {
  return operand.is_tensor() ? is_signed(own_dtype(operand)) : operand.scalar().as<double>() < 0;
}

DType result_type(const Operand& a, const Operand& b) { return promote(std::array{a, b}); }

}  // namespace plait
