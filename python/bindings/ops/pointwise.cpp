// The rows of plait/pointwise_table.h.

#include "plait/ops/pointwise.h"

#include <algorithm>
#include <array>

#include "binder.h"
#include "ops/pointwise/pointwise_rows.h"

namespace plait::python {
namespace {

/// The parameter of a row, such as `alpha`. Unlike a Scalar, it may be complex. It may also be a
/// tensor, until `operands_of` has seen it.
struct Factor : Operand {};

}  // namespace
}  // namespace plait::python

template <>
struct nanobind::detail::type_caster<plait::python::Factor> {
  NB_TYPE_CASTER(plait::python::Factor, const_name("complex"))

  bool from_python(handle source, uint32_t flags, cleanup_list* cleanup) noexcept {
    if (const plait::Tensor* tensor = plait::python::as_tensor(source)) {
      value = {*tensor};
      return true;
    }
    make_caster<plait::Scalar> real;
    if (!real.from_python(source, flags, cleanup))
      return plait::python::load_complex(source, value);
    value = {real.value};
    return true;
  }
};

namespace plait::python {
namespace {

/// Older programs give the factor first, as in `p.add_(-lr, grad)`.
template <typename... Arguments>
auto operands_of(const PointwiseRow& row, const Arguments&... arguments) {
  std::array<Operand, sizeof...(Arguments)> operands = {arguments...};
  if constexpr ((std::is_same_v<Arguments, Factor> || ...)) {
    if (!operands.back().is_tensor()) return operands;
    if (!operands[1].is_tensor()) {
      std::rotate(operands.begin() + 1, operands.begin() + 2, operands.end());
      return operands;
    }
    const Tensor factor = operands.back().tensor();
    PLAIT_CHECK_AS(TypeError, factor.dim() == 0 && !factor.requires_grad(),
                   "{}(): argument '{}' must be a number, not Tensor", row.function.name(),
                   row.arguments.back());
    if (!factor.is_complex()) operands.back() = factor.item();
  }
  return operands;
}

/// `Rest` are the types of the arguments after the first, and `rest` is their part of a signature.
/// These write straight into `out` or the tensor, where other ops have their result copied.
template <typename First, typename... Rest>
void bind_forms(Binder& binder, const PointwiseRow& row, const std::string& rest) {
  const Pointwise* function = &row.function;
  const std::string& name = function->name();
  const auto into = [function, &row](const First& input, const Rest&... others, const Tensor& out) {
    const auto operands = operands_of(row, input, others...);
    if (!out.defined()) return (*function)(operands);
    function->into(out, operands);
    return out;
  };
  const auto method = [function, &row](const Tensor& self, const Rest&... others) {
    return (*function)(operands_of(row, self, others...));
  };
  const auto in_place = [function, &row](const Tensor& self, const Rest&... others) {
    function->in_place(operands_of(row, self, others...));
    return self;
  };
  // As in PyTorch, few ops of several operands are also in-place functions.
  constexpr std::array<std::string_view, 4> kAlsoFunctions = {"gcd", "lcm", "ldexp", "xlogy"};
  const bool is_function = sizeof...(Rest) == 0 || std::ranges::count(kAlsoFunctions, name) > 0;
  binder.op(kFunction, fmt::format("{}(input{}, *, out=None)", name, rest), into, row.doc);
  binder.op(kMethod, fmt::format("{}(input{})", name, rest), method, row.doc);
  binder.op(is_function ? kFunction | kMethod : kMethod, fmt::format("{}_(input{})", name, rest),
            in_place, fmt::format("`{}` in place.", name));
}

void bind_row(Binder& binder, const PointwiseRow& row) {
  const size_t count = row.arguments.size();
  std::string rest;
  for (const char* argument : row.arguments) rest += fmt::format(", {}", argument);
  if (!row.parameter) {
    if (count == 0) return bind_forms<Tensor>(binder, row, rest);
    if (count == 1) return bind_forms<Operand, Operand>(binder, row, rest);
    return bind_forms<Operand, Operand, Operand>(binder, row, rest);
  }
  rest += fmt::format("={}", *row.parameter);
  if (count == 1) return bind_forms<Tensor, Scalar>(binder, row, rest);
  if (count == 2) return bind_forms<Operand, Operand, Factor>(binder, row, rest);
  bind_forms<Operand, Operand, Operand, Factor>(binder, row, rest);
}

template <auto kChoose>
Tensor of_two_tensors(const Tensor& input, const Tensor& other) {
  return kChoose(input, other);
}

}  // namespace

void bind_pointwise(Binder& binder) {
  std::vector<std::string> names;
  for (const PointwiseRow* row : pointwise_rows()) {
    bind_row(binder, *row);
    names.push_back(row->function.name());
  }
  def(binder.module, "_pointwise_names()", [names] { return names; });
  // These overloads precede the reductions, which would take a 0-d tensor for a dimension.
  binder.op(kFunction | kMethod | kOut, "max(input, other)", of_two_tensors<maximum>, "`maximum`.");
  binder.op(kFunction | kMethod | kOut, "min(input, other)", of_two_tensors<minimum>, "`minimum`.");
  const std::pair<const char*, const char*> aliases[] = {
      {"subtract", "sub"},  {"multiply", "mul"},  {"negative", "neg"},  {"absolute", "abs"},
      {"fix", "trunc"},     {"arcsin", "asin"},   {"arccos", "acos"},   {"arctan", "atan"},
      {"arctan2", "atan2"}, {"arcsinh", "asinh"}, {"arccosh", "acosh"}, {"arctanh", "atanh"},
      {"less", "lt"},       {"less_equal", "le"}, {"greater", "gt"},    {"greater_equal", "ge"},
      {"not_equal", "ne"}};
  for (const auto& [alias, name] : aliases) binder.alias(alias, name);
}

}  // namespace plait::python
