#pragma once

#include <array>
#include <atomic>
#include <functional>
#include <initializer_list>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/expression.h"
#include "core/op.h"
#include "plait/tensor.h"

namespace plait {

/// Which dtypes a pointwise op takes and gives. All but the last start from PyTorch's promotion.
enum class Rule : uint8_t {
  Promote,
  Numeric,   ///< refuses bool
  Power,     ///< Numeric, and refuses a negative number as the exponent of integers
  Widen,     ///< bool gives int64
  Integral,  ///< refuses bool and floating point
  Floating,  ///< refuses bool and integers
  ToFloat,   ///< bool and integers give the default dtype
  Bitwise,   ///< refuses floating point
  Compare,   ///< gives bool, and compares integers exactly
  Logical,   ///< gives bool, and rounds no operand
  Choose,    ///< the first operand is a bool condition that takes no part in promotion
  First,     ///< gives the first operand's dtype; for copies and gradients
};

/// The variables of a formula.
struct Variables {
  /// The operands.
  std::vector<Expr> in;
  /// For derivatives: the result and its gradient.
  Expr out;
  Expr g;
  /// All bits of the result's dtype: 1 for bool, otherwise -1.
  Expr all_bits;
};

/// A formula, and the gradient of each operand. Operands without one may be left off the end.
struct Formula {
  Expr value;
  std::vector<std::optional<Expr>> gradients{};
};

using OperandSpan = std::span<const Operand>;

/// How a pointwise function extends to complex operands; see ops/lowering/complex_forms.h.
struct ComplexForm;
/// For a formula and derivatives that hold for complex numbers as they are written. They may use
/// arithmetic, `==`, `where`, powers, roots, exponentials, logarithms, `sin`, `cos` and `tanh`.
extern const ComplexForm kHolomorphic;
/// The same for one that only picks or compares values, and so also takes float8.
extern const ComplexForm kAnyDType;

/// A pointwise function. Table rows are these, and any op can define its own fused pass:
///
///     static const Pointwise kScaled("dropout", Rule::First, 3, [](const Variables& v) {
///       return Formula{v.in[0] * v.in[1] * v.in[2], {v.g * v.in[1] * v.in[2]}};
///     });
///     return kScaled({input, mask, scale});
///
/// Higher derivatives are derived from the formulas. Instances have static lifetime.
class Pointwise {
 public:
  using Definition = std::function<Formula(const Variables&)>;

  /// With `parameter`, the last operand is a number that takes no part in promotion, and that is
  /// folded into the formula when it has this value. Without `form`, it refuses complex operands.
  Pointwise(std::string name, Rule rule, int operands, Definition definition,
            std::optional<double> parameter = std::nullopt, const ComplexForm* form = nullptr);
  Pointwise(std::string name, Rule rule, int operands, Definition definition,
            const ComplexForm& form);

  Tensor operator()(OperandSpan operands) const;
  Tensor operator()(std::initializer_list<Operand> operands) const {
    return (*this)(OperandSpan(operands));
  }
  /// Writes the result into the first operand, which is a tensor.
  void in_place(OperandSpan operands) const;
  void in_place(std::initializer_list<Operand> operands) const { in_place(OperandSpan(operands)); }
  /// Writes the result into `out`, resizing it if needed.
  void into(const Tensor& out, OperandSpan operands) const;
  /// Writes the result, which has the shape of `destination`, into that, whatever its dtype.
  void store(const Tensor& destination, std::initializer_list<Operand> operands) const;

  /// The result in a given dtype and layout, computed in one pass.
  Tensor with_result(ResultSpec result, std::initializer_list<Operand> operands) const;

  /// The result, summed over `dims` without being stored. The dimensions are kept, with size 1.
  /// Its derivatives must not read `out`.
  Tensor sum(std::initializer_list<Operand> operands, DimSet dims) const;

  const std::string& name() const { return name_; }
  Rule rule() const { return rule_; }

 private:
  class Call;
  class Primitive;
  struct Compiled;
  const Compiled& compiled(bool folds_parameter, bool gives_bool, bool is_complex) const;

  std::string name_;
  Rule rule_;
  int operands_;
  Definition definition_;
  std::optional<double> parameter_;
  const ComplexForm* form_;
  /// Never freed, since other threads may still run them while the process exits.
  mutable std::array<std::atomic<const Compiled*>, 8> variants_{};
};

/// One pass that rewrites several tensors of one shape, as an optimizer step does. It computes in
/// the first tensor's dtype, records no gradient, and must be called with gradients off. It takes
/// the two parts of a complex element for two real elements.
class FusedUpdate {
 public:
  /// `outputs[i]` is the new value of the i-th destination, a formula over `Expr::input(...)`.
  FusedUpdate(std::string name, std::span<const Expr> outputs);

  void operator()(OperandSpan operands, TensorSpan destinations) const;

 private:
  /// Never freed, as those of Pointwise.
  std::string_view name_;
  const Program* program_;
};

}  // namespace plait
