#include "ops/pointwise/pointwise.h"

#include <algorithm>
#include <utility>

#include "core/dispatch.h"
#include "core/tensor_impl.h"
#include "ops/autocast.h"
#include "ops/lowering/lowering.h"
#include "ops/lowering/programs.h"
#include "ops/pointwise/program_op.h"
#include "ops/pointwise/promotion.h"
#include "ops/results.h"
#include "ops/transform_rules.h"
#include "plait/ops/complex.h"
#include "plait/ops/creation.h"
#include "plait/ops/pointwise.h"
#include "plait/ops/reduction.h"
#include "plait/ops/views.h"

namespace plait {
namespace {

// A derivative is a pointwise function of the result's gradient, the result, and then the operands.
constexpr int kGradSlot = 0;
constexpr int kResultSlot = 1;
constexpr int kFirstOperandSlot = 2;

Variables variables(int operands, int first_slot, const double* folded, bool gives_bool) {
  Variables result{{}, Expr::input(kResultSlot), Expr::input(kGradSlot), gives_bool ? 1 : -1};
  for (int i = 0; i < operands; ++i) result.in.push_back(Expr::input(first_slot + i));
  if (folded) result.in.back() = *folded;
  return result;
}

/// A derivative as a definition of its own, whose gradients come from the chain rule.
Pointwise::Definition definition_of(const Expr& derivative) {
  return [derivative](const Variables& v) {
    Formula formula{substitute(derivative, v.in)};
    for (const Expr& operand : v.in) {
      formula.gradients.push_back(differentiate(formula.value, *operand.input_index(), v.g));
    }
    return formula;
  };
}

/// Whether a negative integer gives the same bits as the unsigned one that it wraps around to.
bool ignores_signs(const Program& program) {
  return std::ranges::all_of(program.instructions, [](const Instruction& step) {
    using enum Opcode;
    constexpr std::array kModular = {Input, Constant, Neg, Add, Sub,       Mul,
                                     Fma,   And,      Or,  Xor, ShiftLeft, Select};
    return std::ranges::find(kModular, step.opcode) != kModular.end();
  });
}

/// Whether it can turn real numbers into complex ones.
bool has_branch_cut(const Program& program) {
  using enum Opcode;
  return std::ranges::any_of(std::array{Sqrt, Pow, Log, Log1p, Log2, Log10},
                             [&](Opcode opcode) { return program.uses(opcode); });
}

/// Whether the samples are packed images that can join one larger batch, and so stay packed.
bool has_packed_images(const Batch& batch) {
  const Layout& result = batch.results[0].layout;
  if (result.shape.rank() < 3 || !result.is_contiguous() || !batch.destinations.empty()) {
    return false;
  }
  bool is_packed = false;
  for (size_t i = 0; i < batch.inputs.size(); ++i) {
    const Tensor& input = batch.inputs[i];
    const bool has_images = batch.rank(i) == result.shape.rank();
    if (batch.is_batched[i] ? !has_images || input.size(1) != result.shape[0]
                            : has_images && input.size(0) != 1) {
      return false;
    }
    is_packed = is_packed || input.impl().storage->is_packed();
  }
  return is_packed;
}

}  // namespace

struct Pointwise::Compiled {
  struct Derivative {
    Expr formula;
    /// Tells what must be saved.
    Program program;
    std::unique_ptr<Pointwise> function;
  };

  Program program;
  /// Integer division can fail part of the way through.
  bool divides;
  std::vector<std::optional<Derivative>> derivatives{};
};

class Pointwise::Primitive final : public Cloneable<Primitive, ProgramOp> {
 public:
  Primitive(const Pointwise& function, const Compiled& compiled, const PointwiseTypes& types,
            OperandSpan operands)
      : Cloneable(compiled.program, types.compute, operands),
        function_(function),
        compiled_(compiled),
        dtype_(types.result) {
    if (!is_complex(compute_)) return;
    for (size_t i = 0; i < operands.size(); ++i) {
      if (is_complex(own_dtype(operands[i]))) complex_operands_ |= bit(i);
    }
    if (function.form_->conjugates) conjugated_ = bit(0);
  }

  DType dtype() const { return dtype_; }
  bool may_fail_midway() const { return compiled_.divides && !is_differentiable(compute_); }

  void cast_result(DType dtype) { dtype_ = dtype; }
  void fix_result(ResultSpec result) { fixed_ = std::move(result); }
  void sum_over(DimSet dims) {
    reducer_ = Reducer::Sum;
    summed_ = dims;
  }

  std::string_view name() const override { return function_.name_; }

  ResultSpecs infer(TensorSpan inputs) const override {
    ResultSpecs specs;
    if (fixed_) {
      specs.push_back(*fixed_);
      return specs;
    }
    // Braces would first zero all the inline room, which shows in the time of a small op.
    ResultSpec spec;
    spec.layout = broadcast_layout(name(), inputs);
    spec.dtype = dtype_;
    spec.packing = Packing::LikeInputs;
    Layout& layout = specs.emplace_back(std::move(spec)).layout;
    if (reducer_ != Reducer::None)
      layout = Layout::contiguous(reduced_shape(layout.shape, summed_));
    return specs;
  }

  TensorList lower(const OpCall& call) const override {
    if (reducer_ != Reducer::None) return {};
    return lower_program(call, function_.form_ ? *function_.form_ : kHolomorphic, conjugated_);
  }

  Gradient gradient() const override {
    return compiled_.derivatives.empty() ? Gradient::None : Gradient::Defined;
  }

  void save(SaveRequest& request) const override {
    for_each_tensor([&](size_t operand, size_t input) {
      const auto& derivative = compiled_.derivatives[operand];
      if (!derivative || !request.needs(input)) return;
      if (derivative->program.reads(kResultSlot)) request.save_output(0);
      for_each_tensor([&](size_t other, size_t other_input) {
        if (derivative->program.reads(slot(other))) request.save_input(other_input);
      });
    });
  }

  TensorList backward(const BackwardContext& context) const override {
    Tensor grad = context.grad();
    if (reducer_ != Reducer::None) {
      Dims shape;
      for_each_tensor([&](size_t /*operand*/, size_t input) {
        shape = broadcast_shapes(name(), shape, context.input_shape(input));
      });
      grad = expand(grad, shape);
    }
    TensorList grads;
    for_each_tensor([&](size_t operand, size_t input) {
      const bool wanted = compiled_.derivatives[operand] && context.needs(input);
      grads.push_back(wanted ? gradient_of(operand, input, grad, context) : Tensor());
    });
    return grads;
  }

  /// A derivative is linear in the gradient, and takes a tangent just as well.
  TensorList jvp(const Tangents& tangents) const override {
    if (compiled_.derivatives.empty()) return {};
    const DType dtype = fixed_ ? fixed_->dtype : dtype_;
    Tensor total;
    for_each_tensor([&](size_t operand, size_t input) {
      const auto& derivative = compiled_.derivatives[operand];
      if (!derivative || derivative->formula.constant() == 0.0 || !tangents.of(input).defined()) {
        return;
      }
      const Tensor tangent = tangents.of(input).to(is_complex(compute_) ? compute_ : dtype);
      const Tensor term = gradient_of(operand, input, tangent, tangents);
      total = total.defined() ? total + term : term;
    });
    if (reducer_ == Reducer::None || !total.defined()) return {total};
    const Dims shape = broadcast_layout(name(), tangents.inputs()).shape;
    return {sum_to_size(expand(total, shape), reduced_shape(shape, summed_))};
  }

  TensorList vmap(const Batch& batch) const override {
    const Layout& one = batch.results[0].layout;
    Primitive all = *this;
    if (reducer_ != Reducer::None) {
      all.summed_ = Batch::shifted(summed_);
    } else if (has_packed_images(batch)) {
      Dims shape = one.shape;
      shape[0] *= batch.size;
      all.fixed_ = ResultSpec::contiguous(shape, batch.results[0].dtype, Packing::LikeInputs);
      TensorList operands = batch.inputs;
      for (size_t i = 0; i < operands.size(); ++i) {
        if (batch.is_batched[i]) operands[i] = batch.merged(i);
      }
      return {batch.unmerged(plait::apply(all, operands)[0])};
    } else {
      all.fixed_ = batch.result();
    }
    return plait::apply(all, batch.aligned(one.shape.rank()), batch.destinations);
  }

 private:
  static int slot(size_t operand) { return kFirstOperandSlot + static_cast<int>(operand); }

  static uint64_t bit(size_t operand) { return uint64_t{1} << operand; }

  bool conjugates(uint64_t which) const { return (conjugated_ & which) != 0; }

  /// Calls `visit(place among the operands, place among the inputs)`.
  template <typename Visit>
  void for_each_tensor(const Visit& visit) const {
    for (size_t operand = 0, input = 0; operand < numbers_.size(); ++operand) {
      if (!numbers_[operand]) visit(operand, input++);
    }
  }

  template <typename Context>
  Tensor gradient_of(size_t operand, size_t input, const Tensor& grad,
                     const Context& context) const {
    const Compiled::Derivative& derivative = *compiled_.derivatives[operand];
    if (derivative.formula.input_index() == kGradSlot) {
      return conjugates(bit(operand)) != conjugates(kConjugatedResult) ? conj(grad) : grad;
    }
    if (derivative.formula.constant() == 0.0) {
      return expand(zeros({}, grad.options()), context.input_shape(input));
    }
    // What the derivative does not read was not saved, and stays the number 0.
    SmallVector<Tensor, 8> saved(numbers_.size(), Tensor());
    SmallVector<Operand, 8> operands = {grad, 0};
    for (const std::optional<Scalar>& number : numbers_) operands.push_back(number.value_or(0));
    for_each_tensor([&](size_t other, size_t other_input) {
      if (!derivative.program.reads(slot(other))) return;
      saved[other] = context.input(other_input);
      operands[slot(other)] = saved[other];
    });
    const Tensor result = derivative.program.reads(kResultSlot) ? context.output() : Tensor();
    if (result.defined()) operands[kResultSlot] = result;
    if (!is_complex(compute_)) return (*derivative.function)(operands);
    return complex_derivative(operand, operands, std::is_same_v<Context, BackwardContext>);
  }

  Tensor complex_derivative(size_t operand, OperandSpan operands, bool is_backward) const;

  const Pointwise& function_;
  const Compiled& compiled_;
  DType dtype_;
  DimSet summed_;
  /// A bit for each operand that is complex, and the `conjugated` of `lower_program`.
  uint64_t complex_operands_ = 0;
  uint64_t conjugated_ = 0;
  std::optional<ResultSpec> fixed_;
};

/// One call: the op with its dtypes settled, and its inputs.
class Pointwise::Call {
 public:
  Call(const Pointwise& function, OperandSpan operands, std::optional<DType> stored_as = {})
      : inputs(tensors_of(operands)), op(make_op(function, operands, stored_as)) {}

  Tensor evaluate() const { return std::move(plait::apply(op, inputs)[0]); }
  void write(const Tensor& destination) {
    op.cast_result(destination.dtype());
    plait::apply(op, inputs, {&destination, 1});
  }

  TensorList inputs;
  Primitive op;

 private:
  Primitive make_op(const Pointwise& function, OperandSpan operands,
                    std::optional<DType> stored_as) {
    const std::string& name = function.name_;
    PLAIT_CHECK(std::ssize(operands) == function.operands_, "{}: expected {} operands, but got {}",
                name, function.operands_, operands.size());
    const bool has_parameter = function.parameter_.has_value();
    PointwiseTypes types =
        resolve_types(name, function.rule_, operands.first(operands.size() - has_parameter));
    // A number that is only stored goes straight to the dtype that it is stored in.
    if (stored_as && function.rule_ == Rule::First && !operands[0].is_tensor() &&
        !operands[0].is_complex_number()) {
      types.compute = *stored_as == DType::Bool ? DType::Float64 : compute_dtype(*stored_as);
    }
    if (is_complex(types.compute)) return make_complex_op(function, operands, types);
    bool folds = false;
    if (has_parameter) {
      PLAIT_CHECK(!operands.back().is_complex_number(),
                  "{}: expected a real factor for tensors of dtype {}, but got a complex one", name,
                  types.common);
      const Scalar parameter = operands.back().scalar();
      PLAIT_CHECK(!parameter.is_floating_point() || is_floating_point(types.common),
                  "{}: expected an integer factor for tensors of dtype {}, but got {}", name,
                  types.common, parameter);
      folds = parameter.as<double>() == *function.parameter_;
    }
    const Compiled& compiled = function.compiled(folds, types.result == DType::Bool, false);
    if (types.compute == DType::UInt64 && function.rule_ != Rule::Logical &&
        std::ranges::any_of(operands, may_be_negative) && !ignores_signs(compiled.program)) {
      PLAIT_CHECK_AS(NotImplementedError, function.rule_ == Rule::Compare,
                     "{}: expected only unsigned tensors and no negative number beside uint64, as "
                     "no dtype holds both; cast the operands to one dtype with `to`",
                     name);
      types.compute = compare_across_signs();
    }
    if (function.rule_ != Rule::Compare || !is_half(types.common)) {
      return {function, compiled, types, operands};
    }
    return {function, compiled, types, rounded_to(types.common, operands)};
  }

  /// An op's attributes are real, so complex numbers become 0-d inputs.
  Primitive make_complex_op(const Pointwise& function, OperandSpan operands, PointwiseTypes types) {
    PLAIT_CHECK_AS(NotImplementedError, function.form_ != nullptr,
                   "{}: expected a real dtype, but got {}", function.name_, types.compute);
    if (function.form_->gives_real) types.result = real_dtype(types.result);
    const Device device = inputs.empty() ? Device() : inputs[0].device();
    std::vector<Tensor> constants(operands.size());
    SmallVector<Operand, 8> given(operands.begin(), operands.end());
    for (size_t i = 0; i < given.size(); ++i) {
      if (!given[i].is_complex_number()) continue;
      given[i] = constants[i] = complex_constant(given[i], types.compute, device);
    }
    inputs = tensors_of(given);
    const bool folds = function.parameter_ && !given.back().is_tensor() &&
                       given.back().real() == *function.parameter_;
    return {function, function.compiled(folds, types.result == DType::Bool, true), types, given};
  }

  /// Makes a comparison of uint64 with what may be negative exact, and gives its dtype.
  DType compare_across_signs() {
    // Against a negative number only the sign counts, which rounding keeps.
    if (inputs.size() == 1) return DType::Float64;
    const size_t signed_side = is_signed(inputs[0].dtype()) ? 0 : 1;
    const Tensor is_negative = inputs[signed_side] < 0;
    for (size_t side = 0; side < 2; ++side) {
      inputs[side] =
          where(is_negative, side == signed_side ? 0 : 1, inputs[side].to(DType::UInt64));
    }
    return DType::UInt64;
  }

  /// Half types compute in float32, where an operand would keep digits that its dtype lacks.
  SmallVector<Operand, 3> rounded_to(DType dtype, OperandSpan operands) {
    for (Tensor& input : inputs) input = input.to(dtype);
    SmallVector<Operand, 3> rounded(operands.begin(), operands.end());
    for (Operand& operand : rounded) {
      if (operand.is_tensor()) continue;
      const Scalar number = operand.scalar();
      operand =
          dtype == DType::Float16 ? float{number.as<Float16>()} : float{number.as<BFloat16>()};
    }
    return rounded;
  }
};

/// A derivative is g f'(x). The backward pass needs g conj(f'(x)), which is the conjugate of that
/// for conj(g). Where this op itself conjugates the operand or the result, two conjugates cancel.
Tensor Pointwise::Primitive::complex_derivative(size_t operand, OperandSpan operands,
                                                bool is_backward) const {
  const Compiled::Derivative& derivative = *compiled_.derivatives[operand];
  const bool of_operand = conjugates(bit(operand));
  const bool of_result = conjugates(kConjugatedResult);
  const bool before = is_backward ? !of_result : of_operand;
  const bool after = is_backward ? !of_operand : of_result;
  Call call(*derivative.function, operands);
  uint64_t& conjugated = call.op.conjugated_;
  conjugated = conjugated_ << kFirstOperandSlot | (of_result ? bit(kResultSlot) : 0);
  // A real factor needs neither, and so can treat both parts alike.
  const bool is_real_factor =
      call.op.complex_operands_ == bit(kGradSlot) && !has_branch_cut(derivative.program);
  if (!(before && after && is_real_factor)) {
    conjugated |= (before ? bit(kGradSlot) : 0) | (after ? kConjugatedResult : 0);
  }
  const bool is_real = is_backward && (complex_operands_ & bit(operand)) == 0;
  call.op.cast_result(is_real ? real_dtype(compute_) : compute_);
  return call.evaluate();
}

Pointwise::Pointwise(std::string name, Rule rule, int operands, Definition definition,
                     const ComplexForm& form)
    : Pointwise(std::move(name), rule, operands, std::move(definition), std::nullopt, &form) {}

Pointwise::Pointwise(std::string name, Rule rule, int operands, Definition definition,
                     std::optional<double> parameter, const ComplexForm* form)
    : name_(std::move(name)),
      rule_(rule),
      operands_(operands),
      definition_(std::move(definition)),
      parameter_(parameter),
      form_(form) {}

const Pointwise::Compiled& Pointwise::compiled(bool folds_parameter, bool gives_bool,
                                               bool is_complex) const {
  const size_t variant = (folds_parameter ? 1 : 0) + (gives_bool ? 2 : 0) + (is_complex ? 4 : 0);
  if (const Compiled* known = variants_[variant].load(std::memory_order_acquire)) return *known;

  const double* folded = folds_parameter ? &*parameter_ : nullptr;
  const Definition definition = is_complex && form_->formula ? form_->formula : definition_;
  const Expr value = definition(variables(operands_, 0, folded, gives_bool)).value;
  Program program = to_program({&value, 1});
  const bool divides = program.uses(Opcode::Div) || program.uses(Opcode::Fmod);
  auto made = std::make_unique<Compiled>(Compiled{std::move(program), divides});
  const Formula formula = definition(variables(operands_, kFirstOperandSlot, folded, gives_bool));
  const ComplexForm* inherited = form_ == nullptr || form_ == &kAnyDType ? form_ : &kHolomorphic;
  for (size_t i = 0; i < formula.gradients.size(); ++i) {
    if (!formula.gradients[i]) continue;
    const Expr& derivative = *formula.gradients[i];
    made->derivatives.resize(operands_);
    made->derivatives[i] = {
        derivative, to_program({&derivative, 1}),
        std::make_unique<Pointwise>(name_ + "_backward", Rule::First, kFirstOperandSlot + operands_,
                                    definition_of(derivative), std::nullopt, inherited)};
  }
  // If another thread was quicker, its copy is the one that stays.
  const Compiled* first = nullptr;
  return variants_[variant].compare_exchange_strong(first, made.get()) ? *made.release() : *first;
}

Tensor Pointwise::operator()(OperandSpan operands) const {
  if (operands[0].is_tensor() && is_half(operands[0].tensor().dtype()) &&
      autocast_widens(name_, operands[0].tensor())) {
    const Tensor wide = operands[0].tensor().to(DType::Float32);
    std::vector<Operand> widened = {wide};
    std::copy(operands.begin() + 1, operands.end(), std::back_inserter(widened));
    return Call(*this, widened).evaluate();
  }
  return Call(*this, operands).evaluate();
}

void Pointwise::in_place(OperandSpan operands) const {
  const Tensor& self = operands[0].tensor();
  Call call(*this, operands);
  if (call.op.may_fail_midway()) {
    assign_in_place(name_, self, call.evaluate());
    return;
  }
  check_in_place(name_, self, self.shape(), call.op.dtype());
  call.write(self);
}

void Pointwise::into(const Tensor& out, OperandSpan operands) const {
  Call call(*this, operands);
  // A result that wraps or rounds in its own dtype must do so before it is widened.
  const bool is_truth = rule_ == Rule::Compare || rule_ == Rule::Logical;
  if (call.op.may_fail_midway() || (out.dtype() != call.op.dtype() && !is_truth)) {
    assign_out(name_, out, call.evaluate(), call.inputs);
    return;
  }
  prepare_out(name_, out, broadcast_layout(name_, call.inputs).shape, call.op.dtype(), call.inputs);
  call.write(out);
}

void Pointwise::store(const Tensor& destination, std::initializer_list<Operand> operands) const {
  Call(*this, operands, destination.dtype()).write(destination);
}

Tensor Pointwise::with_result(ResultSpec result, std::initializer_list<Operand> operands) const {
  Call call(*this, operands, result.dtype);
  for (const Tensor& input : call.inputs) {
    PLAIT_CHECK(broadcasts_to(input.shape(), result.layout.shape),
                "{}: expected operands that broadcast to shape {}, but got {}", name_,
                result.layout.shape, input.shape());
  }
  call.op.fix_result(std::move(result));
  return call.evaluate();
}

Tensor Pointwise::sum(std::initializer_list<Operand> operands, DimSet dims) const {
  Call call(*this, operands);
  call.op.sum_over(dims);
  return call.evaluate();
}

}  // namespace plait
