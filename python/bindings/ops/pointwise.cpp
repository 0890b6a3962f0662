#include "plait/ops/pointwise.h"

#include <algorithm>
#include <array>
#include <string>
#include <string_view>
#include <utility>

#include "binder.h"
#include "ops/pointwise/pointwise_rows.h"
#include "ops/results.h"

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
  binder.tensor.def(in_place_name.c_str(), in_place, names..., in_place_doc(name).c_str());
  // As in PyTorch, few ops of several operands are also in-place functions.
  constexpr std::array<std::string_view, 4> kAlsoFunctions = {"gcd_", "lcm_", "ldexp_", "xlogy_"};
  if (sizeof...(Rest) == 0 || std::ranges::count(kAlsoFunctions, in_place_name) > 0) {
    binder.module.def(in_place_name.c_str(), in_place, "input"_a, names...,
                      in_place_doc(name).c_str());
  }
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
      "other"_a, nb::kw_only(), mode, "See `plait.div`.");
  binder.tensor.def(
      "div_",
      [](const Tensor& self, const Operand& other, const OptionalText& mode) -> Tensor {
        if (!mode) return self.true_divide_(other);
        return assign_in_place("div_", self, divide(self, other, mode));
      },
      "other"_a, nb::kw_only(), mode, "`div` in place.");
}

/// Binds `clamp_min` or `clamp_max`.
void bind_one_bound(Binder& binder, const char* name, const char* bound, auto function,
                    auto in_place, const char* doc) {
  binder.module.def(
      name,
      [=](const Tensor& input, const Operand& limit, const Tensor& out) {
        return deliver(name, out, function(input, limit), tensors_among({input, limit}));
      },
      "input"_a, nb::arg(bound), nb::kw_only(), PLAIT_OUT_KEYWORD, doc);
  binder.tensor.def(name, function, nb::arg(bound), doc);
  binder.function_and_method(
      fmt::format("{}_", name).c_str(),
      [=](const Tensor& self, const Operand& limit) -> Tensor { return (self.*in_place)(limit); },
      nb::arg(bound), in_place_doc(name).c_str());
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
  binder.tensor.def("clamp", clamp, low, high, "See `plait.clamp`.");
  binder.function_and_method("clamp_", clamp_, low, high, "`clamp` in place.");
  bind_one_bound(binder, "clamp_min", "min", clamp_min, &Tensor::clamp_min_,
                 "input, raised to at least min.");
  bind_one_bound(binder, "clamp_max", "max", clamp_max, &Tensor::clamp_max_,
                 "input, lowered to at most max.");

  const auto rounded = [](const Tensor& input, int64_t decimals) { return round(input, decimals); };
  binder.module.def(
      "round",
      [=](const Tensor& input, int64_t decimals, const Tensor& out) {
        return deliver("round", out, rounded(input, decimals), {input});
      },
      "input"_a, nb::kw_only(), "decimals"_a = 0, PLAIT_OUT_KEYWORD, "Rounds; ties go to even.");
  binder.tensor.def("round", rounded, "decimals"_a = 0, "See `plait.round`.");
  binder.function_and_method(
      "round_",
      [=](const Tensor& self, int64_t decimals) -> Tensor {
        return assign_in_place("round_", self, rounded(self, decimals));
      },
      "decimals"_a = 0, "`round` in place.");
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
      "condition"_a, "other"_a, "The tensor where condition holds, and other elsewhere.");
  binder.function_and_method("masked_fill", masked_fill, "mask"_a, "value"_a,
                             "value where mask holds, and input elsewhere.");
  binder.tensor.def("masked_fill_", masked_fill_, "mask"_a, "value"_a, "`masked_fill` in place.");
}

void bind_variants(Binder& binder) {
  binder.module.def(
      "float_power",
      [](const Operand& input, const Operand& exponent, const Tensor& out) {
        PLAIT_CHECK(!out.defined() || out.dtype() == DType::Float64,
                    "float_power: expected a float64 `out`, but got {}", out.dtype());
        return deliver("float_power", out, float_power(input, exponent),
                       tensors_among({input, exponent}));
      },
      "input"_a, "exponent"_a, nb::kw_only(), PLAIT_OUT_KEYWORD, "pow in float64.");
  binder.tensor.def(
      "float_power",
      [](const Tensor& self, const Operand& exponent) { return float_power(self, exponent); },
      "exponent"_a, "See `plait.float_power`.");
  binder.tensor.def(
      "float_power_",
      [](const Tensor& self, const Operand& exponent) -> Tensor {
        PLAIT_CHECK(self.dtype() == DType::Float64,
                    "float_power_: expected a float64 tensor, but got {}", self.dtype());
        return self.pow_(exponent);
      },
      "exponent"_a, "`float_power` in place.");
  binder.module.def("rsub", rsub, "input"_a, "other"_a, "alpha"_a = 1, "other - alpha * input.");
  binder.function_and_method("positive", positive, "input itself, unless it is bool.");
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
  bind_variants(binder);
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
                                    {"sgn", "sign"},
                                    {"arcsin", "asin"},
                                    {"arccos", "acos"},
                                    {"arctan", "atan"},
                                    {"arctan2", "atan2"},
                                    {"arcsinh", "asinh"},
                                    {"arccosh", "acosh"},
                                    {"arctanh", "atanh"},
                                    {"less", "lt"},
                                    {"less_equal", "le"},
                                    {"greater", "gt"},
                                    {"greater_equal", "ge"},
                                    {"not_equal", "ne"}}) {
    binder.alias(alias, name);
  }
}

}  // namespace plait::python
