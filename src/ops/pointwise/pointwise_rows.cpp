// Expands the pointwise table into its ops and their C++ functions and methods.

#include "ops/pointwise/pointwise_rows.h"

#include <array>

#include "ops/lowering/complex_forms.h"
#include "ops/pointwise/row_formulas.h"
#include "plait/ops/pointwise.h"

namespace plait {
namespace {

/// The names that a row's formulas use. A row is a member function of a class derived from this.
struct Names {
  explicit Names(const Variables& v)
      : x(v.in[0]),
        y(v.in[1 % v.in.size()]),
        z(v.in[2 % v.in.size()]),
        k(v.in.back()),
        out(v.out),
        g(v.g),
        all_bits(v.all_bits) {}

  static constexpr std::nullopt_t none = std::nullopt;  // NOLINT(readability-identifier-naming)
  const Expr& x;
  const Expr& y;
  const Expr& z;
  const Expr& k;
  const Expr& out;
  const Expr& g;
  const Expr& all_bits;
};

template <typename Row>
PointwiseRow make_row(const char* name, Rule rule, std::initializer_list<const char*> arguments,
                      std::optional<Scalar> parameter, const char* doc) {
  std::optional<double> folded;
  if (parameter) folded = parameter->as<double>();
  const auto definition = [](const Variables& v) { return Row(v).formula(); };
  return {{name, rule, static_cast<int>(arguments.size()) + 1, +definition, folded,
           complex_form_of_row(name)},
          arguments,
          parameter,
          doc};
}

}  // namespace

// NOLINTBEGIN(bugprone-macro-parentheses,misc-redundant-expression)
#define PLAIT_LIST(...) __VA_ARGS__

// `parameters` and `operands` follow the first, which has the type `First` in a function.
#define PLAIT_ROW(name, rule, First, parameters, operands, names, initial, doc, value, ...) \
  namespace {                                                                               \
  struct name##_formula : Names {                                                           \
    using Names::Names;                                                                     \
    Formula formula() const { return {value, {__VA_ARGS__}}; }                              \
  };                                                                                        \
  const PointwiseRow& name##_row() {                                                        \
    static const PointwiseRow row =                                                         \
        make_row<name##_formula>(#name, Rule::rule, {PLAIT_LIST names}, initial, doc);      \
    return row;                                                                             \
  }                                                                                         \
  }                                                                                         \
  PLAIT_FORMS(name, First, parameters, PLAIT_LIST operands)

#define PLAIT_AFTER_COMMA(...) __VA_OPT__(, ) __VA_ARGS__
#define PLAIT_FORMS(name, First, parameters, ...)                                                \
  Tensor name(const First& input PLAIT_AFTER_COMMA parameters) {                                 \
    return name##_row().function({input, __VA_ARGS__});                                          \
  }                                                                                              \
  const Tensor& name##_out(const Tensor& out, const First& input PLAIT_AFTER_COMMA parameters) { \
    name##_row().function.into(out, std::initializer_list<Operand>{input, __VA_ARGS__});         \
    return out;                                                                                  \
  }                                                                                              \
  Tensor Tensor::name parameters const { return name##_row().function({*this, __VA_ARGS__}); }   \
  const Tensor& Tensor::name##_ parameters const {                                               \
    name##_row().function.in_place({*this, __VA_ARGS__});                                        \
    return *this;                                                                                \
  }

#define PLAIT_UNARY(name, rule, value, dx, doc) \
  PLAIT_ROW(name, rule, Tensor, (), (), (), std::nullopt, doc, value, dx)
#define PLAIT_UNARY_WITH(name, k, initial, rule, value, dx, doc) \
  PLAIT_ROW(name, rule, Tensor, (Scalar k), (k), (#k), initial, doc, value, dx)
#define PLAIT_BINARY(name, y, rule, value, dx, dy, doc) \
  PLAIT_ROW(name, rule, Operand, (const Operand& y), (y), (#y), std::nullopt, doc, value, dx, dy)
#define PLAIT_BINARY_WITH(name, y, k, initial, rule, value, dx, dy, doc)                       \
  PLAIT_ROW(name, rule, Operand, (const Operand& y, Scalar k), (y, k), (#y, #k), initial, doc, \
            value, dx, dy)
#define PLAIT_TERNARY(name, y, z, rule, value, dx, dy, dz, doc)                          \
  PLAIT_ROW(name, rule, Operand, (const Operand& y, const Operand& z), (y, z), (#y, #z), \
            std::nullopt, doc, value, dx, dy, dz)
#define PLAIT_TERNARY_WITH(name, y, z, k, initial, rule, value, dx, dy, dz, doc)            \
  PLAIT_ROW(name, rule, Operand, (const Operand& y, const Operand& z, Scalar k), (y, z, k), \
            (#y, #z, #k), initial, doc, value, dx, dy, dz)
PLAIT_POINTWISE_TABLE(PLAIT_UNARY, PLAIT_UNARY_WITH, PLAIT_BINARY, PLAIT_BINARY_WITH, PLAIT_TERNARY,
                      PLAIT_TERNARY_WITH)
// NOLINTEND(bugprone-macro-parentheses,misc-redundant-expression)

std::span<const PointwiseRow* const> pointwise_rows() {
#define PLAIT_ADDRESS(name, ...) &name##_row(),
  static const std::array rows = {PLAIT_POINTWISE_TABLE(
      PLAIT_ADDRESS, PLAIT_ADDRESS, PLAIT_ADDRESS, PLAIT_ADDRESS, PLAIT_ADDRESS, PLAIT_ADDRESS)};
  return rows;
}

}  // namespace plait
