#include "plait/ops/pointwise.h"

#include <algorithm>
#include <string>
#include <utility>

#include "binder.h"
#include "ops/pointwise_rows.h"
#include "ops/results.h"
#include "plait/grad_mode.h"

namespace plait::python {
namespace {

/// Binds the function with its `out=`, the method and the in-place method of a table row. `Rest`
/// are the types of the arguments after the first, and `names` describes them.
template <typename First, typename... Rest, typename... Names>
void bind_forms(Binder& binder, const PointwiseRow& row, const Names&... names) {
  const Pointwise* function = &row.function;
  const char* name = function->name().c_str();
  binder.module.def(
      name,
      [function](const First& input, const Rest&... rest, const Tensor& out) {
        const std::array<Operand, 1 + sizeof...(Rest)> operands = {input, rest...};
        if (!out.defined()) return (*function)(operands);
        function->into(out, operands);
        return out;
      },
      "input"_a, names..., nb::kw_only(), PLAIT_OUT_KEYWORD, row.doc);
  binder.tensor.def(
      name,
      [function](const Tensor& self, const Rest&... rest) {
        return (*function)({self, rest...});
      },
      names..., row.doc);
  const auto in_place = [function](const Tensor& self, const Rest&... rest) {
    function->in_place({self, rest...});
    return self;
  };
  const std::string in_place_name = function->name() + "_";
  binder.tensor.def(in_place_name.c_str(), in_place, names...);
  // As in PyTorch, only ops of one operand are also in-place functions.
  if constexpr (sizeof...(Rest) == 0) binder.module.def(in_place_name.c_str(), in_place, "input"_a);
}

void bind_row(Binder& binder, const PointwiseRow& row) {
  const auto name = [&](size_t index) { return nb::arg(row.arguments[index]); };
  const size_t count = row.arguments.size();
  if (!row.parameter) {
    if (count == 0) return bind_forms<Tensor>(binder, row);
    if (count == 1) return bind_forms<Operand, Operand>(binder, row, name(0));
    return bind_forms<Operand, Operand, Operand>(binder, row, name(0), name(1));
  }
  const auto parameter = name(count - 1) = *row.parameter;
  if (count == 1) return bind_forms<Tensor, Scalar>(binder, row, parameter);
  if (count == 2) return bind_forms<Operand, Operand, Scalar>(binder, row, name(0), parameter);
  bind_forms<Operand, Operand, Operand, Scalar>(binder, row, name(0), name(1), parameter);
}

using OptionalText = std::optional<std::string>;
using OptionalOperand = std::optional<Operand>;

Tensor divide(const Operand& input, const Operand& other, const OptionalText& mode) {
  if (!mode) return div(input, other);
  PLAIT_CHECK(*mode == "trunc" || *mode == "floor",
              "div: expected rounding_mode to be None, 'trunc' or 'floor', but got '{}'", *mode);
  return div(input, other, *mode == "trunc" ? Rounding::Trunc : Rounding::Floor);
}

std::vector<Tensor> tensors_among(std::initializer_list<OptionalOperand> operands) {
  std::vector<Tensor> tensors;
  for (const OptionalOperand& operand : operands) {
    if (operand && operand->is_tensor()) tensors.push_back(operand->tensor());
  }
  return tensors;
}

void bind_div(Binder& binder) {
  const auto mode = "rounding_mode"_a = nb::none();
  binder.module.def(
      "div",
      [](const Operand& input, const Operand& other, const OptionalText& mode, const Tensor& out) {
        return deliver("div", out, divide(input, other, mode), tensors_among({input, other}));
      },
      "input"_a, "other"_a, nb::kw_only(), mode, PLAIT_OUT_KEYWORD,
      "input / other, rounded as asked.");
  binder.tensor.def(
      "div",
      [](const Tensor& self, const Operand& other, const OptionalText& mode) {
        return divide(self, other, mode);
      },
      "other"_a, nb::kw_only(), mode);
  binder.tensor.def(
      "div_",
      [](const Tensor& self, const Operand& other, const OptionalText& mode) -> Tensor {
        if (!mode) return self.true_divide_(other);
        return assign_in_place("div_", self, divide(self, other, mode));
      },
      "other"_a, nb::kw_only(), mode);
}

/// The gradient reads the input, so an in-place form that records one keeps the old values.
Tensor clamp_in_place(const Tensor& self, const OptionalOperand& min, const OptionalOperand& max) {
  const std::vector<Tensor> tensors = tensors_among({self, min, max});
  const bool records = is_grad_enabled() && std::ranges::any_of(tensors, &Tensor::requires_grad);
  return assign_in_place("clamp_", self, clamp(records ? self.clone() : self, min, max));
}

void bind_clamp_and_round(Binder& binder) {
  const auto low = "min"_a = nb::none();
  const auto high = "max"_a = nb::none();
  binder.module.def(
      "clamp",
      [](const Tensor& input, const OptionalOperand& min, const OptionalOperand& max,
         const Tensor& out) {
        return deliver("clamp", out, clamp(input, min, max), tensors_among({input, min, max}));
      },
      "input"_a, low, high, nb::kw_only(), PLAIT_OUT_KEYWORD, "Limits input to [min, max].");
  binder.tensor.def("clamp", clamp, low, high);
  binder.function_and_method("clamp_", clamp_in_place, low, high);

  const auto rounded = [](const Tensor& input, int64_t decimals) { return round(input, decimals); };
  binder.module.def(
      "round",
      [=](const Tensor& input, int64_t decimals, const Tensor& out) {
        return deliver("round", out, rounded(input, decimals), {input});
      },
      "input"_a, nb::kw_only(), "decimals"_a = 0, PLAIT_OUT_KEYWORD, "Rounds; ties go to even.");
  binder.tensor.def("round", rounded, "decimals"_a = 0);
  binder.tensor.def(
      "round_",
      [=](const Tensor& self, int64_t decimals) -> Tensor {
        return assign_in_place("round_", self, rounded(self, decimals));
      },
      "decimals"_a = 0);
}

void bind_choices(Binder& binder) {
  binder.module.def(
      "where",
      [](const Tensor& condition, const Operand& input, const Operand& other, const Tensor& out) {
        return deliver("where", out, where(condition, input, other),
                       tensors_among({condition, input, other}));
      },
      "condition"_a, "input"_a, "other"_a, nb::kw_only(), PLAIT_OUT_KEYWORD,
      "input where condition holds, and other elsewhere.");
  binder.tensor.def(
      "where",
      [](const Tensor& self, const Tensor& condition, const Operand& other) {
        return where(condition, self, other);
      },
      "condition"_a, "other"_a);
  binder.function_and_method("masked_fill", masked_fill, "mask"_a, "value"_a,
                             "value where mask holds, and input elsewhere.");
  binder.tensor.def("masked_fill_", masked_fill_, "mask"_a, "value"_a);
}

Tensor gelu_by_name(const Tensor& input, const std::string& approximate) {
  PLAIT_CHECK(approximate == "none" || approximate == "tanh",
              "gelu: expected approximate to be 'none' or 'tanh', but got '{}'", approximate);
  return gelu(input, approximate == "tanh" ? GeluApproximation::Tanh : GeluApproximation::None);
}

}  // namespace

void bind_pointwise(Binder& binder) {
  std::vector<std::string> names;
  for (const PointwiseRow* row : pointwise_rows()) {
    bind_row(binder, *row);
    names.push_back(row->function.name());
  }
  binder.module.def("_pointwise_names", [names] { return names; });

  bind_div(binder);
  bind_clamp_and_round(binder);
  bind_choices(binder);
  binder.module.def("_gelu", gelu_by_name, "input"_a, "approximate"_a = "none");
  binder.function_and_method("isclose", isclose, "other"_a, "rtol"_a = 1e-5, "atol"_a = 1e-8,
                             "equal_nan"_a = false, "|input - other| <= atol + rtol * |other|.");
  binder.function_and_method("allclose", allclose, "other"_a, "rtol"_a = 1e-5, "atol"_a = 1e-8,
                             "equal_nan"_a = false, "Whether `isclose` holds everywhere.");
  binder.function_and_method("equal", equal, "other"_a, "Whether shapes and values are equal.");
  binder.module.def("result_type", result_type, "tensor"_a, "other"_a,
                    "The dtype of an arithmetic op on these operands.");

  for (const auto& [alias, name] : {std::pair{"subtract", "sub"},
                                    {"multiply", "mul"},
                                    {"divide", "div"},
                                    {"negative", "neg"},
                                    {"absolute", "abs"},
                                    {"clip", "clamp"},
                                    {"fix", "trunc"},
                                    {"less", "lt"},
                                    {"less_equal", "le"},
                                    {"greater", "gt"},
                                    {"greater_equal", "ge"},
                                    {"not_equal", "ne"}}) {
    binder.alias(alias, name);
  }
}

}  // namespace plait::python
