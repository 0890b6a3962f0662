// Turns a Program over complex or float8 values into one over real numbers and bytes.

#include "ops/lowering/programs.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <mutex>
#include <utility>
#include <vector>

#include "core/dispatch.h"
#include "core/pairs.h"
#include "core/tensor_impl.h"
#include "ops/lowering/float8.h"
#include "ops/lowering/lowering.h"
#include "ops/pointwise/program_op.h"

namespace plait {
namespace {

/// All that a lowered Program depends on.
struct Signature {
  struct Input {
    /// As `alike` gives it.
    DType dtype = DType::Float32;
    bool is_conjugated = false;
    /// The value of a number that becomes part of the Program.
    std::optional<float> constant{};

    friend auto operator<=>(const Input&, const Input&) = default;
  };

  const Program* program;
  bool computes_complex;
  DType result;
  bool conjugates_result;
  std::vector<Input> inputs{};

  friend auto operator<=>(const Signature&, const Signature&) = default;
};

/// One dtype for all those that are lowered alike.
DType alike(DType dtype) {
  if (is_complex(dtype)) return DType::Complex64;
  return is_float8(dtype) || dtype == DType::Bool ? dtype : DType::Float32;
}

/// A real Program, and what each of its inputs is: 2i is the real part of the call's operand i, or
/// all of it, and 2i + 1 the imaginary part.
struct RealProgram {
  explicit RealProgram(std::span<const Expr> outputs) : program(to_program(outputs)) {
    for (Instruction& step : program.instructions) {
      if (step.opcode != Opcode::Input) continue;
      slots.push_back(std::exchange(step.arguments[0], static_cast<int16_t>(slots.size())));
    }
  }

  Program program;
  std::vector<int16_t> slots;
};

struct Lowered {
  /// It has an output for each part of the result.
  RealProgram whole;
  /// For a formula that treats both parts alike, as a sum does: that for either of them.
  std::optional<RealProgram> either_part{};
  bool copies_bytes = false;
};

Parts evaluate(const Signature& signature, std::span<const Parts> inputs) {
  std::vector<Parts> values;
  for (const Instruction& step : signature.program->instructions) {
    std::vector<Parts> arguments;
    std::vector<Expr> reals;
    for (int i = 0; i < arity(step.opcode); ++i) {
      reals.push_back(arguments.emplace_back(values[step.arguments[i]]).re);
    }
    if (step.opcode == Opcode::Input) {
      values.push_back(inputs[step.arguments[0]]);
    } else if (step.opcode == Opcode::Constant) {
      values.emplace_back(step.constant);
    } else if (signature.computes_complex) {
      values.push_back(complex_instruction(step.opcode, arguments));
    } else {
      values.emplace_back(Expr(step.opcode, reals));
    }
  }
  return values[signature.program->outputs[0]];
}

std::optional<RealProgram> formula_for_either_part(const Signature& signature, const Parts& value) {
  const Expr imag = value.imag();
  RealProgram first({&value.re, 1});
  const RealProgram second({&imag, 1});
  const auto correspond = [&](int16_t a, int16_t b) {
    return a % 2 == 0 && b == a + (is_complex(signature.inputs[a / 2].dtype) ? 1 : 0);
  };
  if (first.program != second.program ||
      !std::ranges::equal(first.slots, second.slots, correspond)) {
    return std::nullopt;
  }
  return first;
}

Lowered lower(const Signature& signature, const ComplexForm& form) {
  std::vector<Parts> inputs;
  for (const Signature::Input& input : signature.inputs) {
    const auto slot = static_cast<int>(2 * inputs.size());
    Parts value(input.constant ? Expr(*input.constant) : Expr::input(slot));
    if (is_float8(input.dtype)) value.re = from_float8(value.re, input.dtype);
    if (is_complex(input.dtype)) value.im = Expr::input(slot + 1);
    inputs.push_back(input.is_conjugated ? conj(value) : value);
  }
  const bool has_own_value = signature.computes_complex && form.value != nullptr;
  Parts value = has_own_value ? form.value(inputs) : evaluate(signature, inputs);
  if (signature.conjugates_result) value = conj(value);

  const DType result = signature.result;
  if (is_complex(result)) {
    return {RealProgram(std::array{value.re, value.imag()}),
            formula_for_either_part(signature, value)};
  }
  if (!is_float8(result)) {
    const Expr output = result == DType::Bool ? is_nonzero(value) : value.re;
    return {RealProgram({&output, 1})};
  }
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (signature.inputs[i].dtype == result && inputs[i].re.identity() == value.re.identity()) {
      return {RealProgram(std::array{Expr::input(static_cast<int>(2 * i))}), std::nullopt, true};
    }
  }
  return {RealProgram(std::array{to_float8(value.re, result)})};
}

const Lowered& lowered_for(const Signature& signature, const ComplexForm& form) {
  // Never freed, since graphs hold Programs by their addresses.
  static auto& known = *new std::map<Signature, Lowered>;
  static std::mutex mutex;
  const std::lock_guard lock(mutex);
  const auto found = known.find(signature);
  return found != known.end() ? found->second
                              : known.emplace(signature, lower(signature, form)).first->second;
}

/// Zero lets a fill treat both parts alike, and a small exponent needs no logarithm.
std::optional<float> worth_folding(const Program& program, Scalar number) {
  constexpr double kLargestExponent = 16;
  const auto value = number.as<double>();
  const bool is_simple = value == std::trunc(value) || std::abs(value) == 0.5;
  const bool folds =
      value == 0 ? !std::signbit(value) && program.instructions.size() == 1
                 : is_simple && std::abs(value) <= kLargestExponent && program.uses(Opcode::Pow);
  return folds ? std::optional(static_cast<float>(value)) : std::nullopt;
}

class OnParts final : public Cloneable<OnParts, ProgramOp> {
 public:
  OnParts(std::string_view name, const Program& program, DType compute, OperandSpan operands,
          ResultSpec result)
      : Cloneable(program, compute, operands), name_(name), result_(std::move(result)) {}

  std::string_view name() const override { return name_; }
  ResultSpecs infer(TensorSpan /*inputs*/) const override {
    return ResultSpecs(program_->outputs.size(), result_);
  }

 private:
  std::string_view name_;
  ResultSpec result_;
};

/// Whether a loop over pairs would have long rows. If not, its innermost one is over the two parts.
bool suits_pairs(const RealProgram& real, OperandSpan operands, const Layout& result) {
  const auto ends_in_rows = [&](const Layout& layout) {
    return layout.rank() > 0 && layout.strides.back() == 1 && layout.shape.back() > 1;
  };
  return std::ranges::all_of(real.slots, [&](int16_t slot) {
    if (!operands[slot / 2].is_tensor()) return true;
    const TensorImpl& impl = operands[slot / 2].tensor().impl();
    if (!is_complex(impl.dtype)) return impl.layout.rank() == 0;
    // A plain copy moves each pair as one element.
    if (real.program.instructions.size() == 1 && impl.dtype == DType::Complex64) return true;
    return (impl.layout.shape == result.shape && impl.layout.strides == result.strides) ||
           (ends_in_rows(impl.layout) && ends_in_rows(result));
  });
}

/// `view(tensor, part)` gives what the Program reads of an operand.
TensorList run(const OpCall& call, const RealProgram& real, DType compute, OperandSpan operands,
               Tensor (*view)(const Tensor&, int64_t), ResultSpec result, TensorSpan destinations) {
  TensorList inputs;
  for (const int16_t slot : real.slots) {
    const Operand& operand = operands[slot / 2];
    if (operand.is_tensor()) inputs.push_back(view(operand.tensor(), slot % 2));
  }
  SmallVector<Operand, 8> bound;
  const Tensor* next = inputs.data();
  for (const int16_t slot : real.slots) {
    bound.push_back(operands[slot / 2].is_tensor() ? Operand(*next++) : operands[slot / 2]);
  }
  result.device = call.backend->device();
  return plait::apply(OnParts(call.op.name(), real.program, compute, bound, std::move(result)),
                      inputs, destinations);
}

Tensor whole_view(const Tensor& tensor, int64_t /*part*/) { return stored(tensor); }

Tensor part_view(const Tensor& tensor, int64_t part) {
  return tensor.is_complex() ? stored_part(tensor, part) : stored(tensor);
}

}  // namespace

TensorList lower_program(const OpCall& call, const ComplexForm& form, uint64_t conjugated) {
  const ProgramUse use = *call.op.program_use();
  const ResultSpec& spec = call.results[0];
  Signature signature{&use.program, is_complex(use.compute), alike(spec.dtype),
                      (conjugated & kConjugatedResult) != 0};
  SmallVector<Operand, 8> operands;
  const Tensor* next = call.inputs.data();
  bool reads_float8 = false;
  for (const std::optional<Scalar>& number : use.numbers) {
    if (number) {
      signature.inputs.push_back({.constant = worth_folding(use.program, *number)});
      operands.push_back(*number);
    } else {
      reads_float8 = reads_float8 || is_float8(next->dtype());
      signature.inputs.push_back({alike(next->dtype()), (conjugated >> operands.size() & 1) != 0});
      operands.push_back(*next++);
    }
  }
  if (reads_float8 && !form.takes_float8) return {};
  const Lowered& lowered = lowered_for(signature, form);

  DType compute = real_dtype(use.compute);
  // As in PyTorch, every dtype reaches float8 by way of float32.
  if (is_float8(spec.dtype) || (reads_float8 && !is_floating_point(compute))) {
    compute = lowered.copies_bytes ? DType::Int32 : DType::Float32;
  }
  const DType memory = traits_of(spec.dtype).stored_as;
  const Layout& layout = call.is_in_place() ? call.destinations[0].impl().layout : spec.layout;
  const bool is_in_pairs =
      lowered.either_part && suits_pairs(*lowered.either_part, operands, layout);
  if (is_complex(spec.dtype) && !is_in_pairs) {
    const Tensor result =
        call.is_in_place() ? call.destinations[0] : allocate_lowered(spec, call.backend->device());
    run(call, lowered.whole, compute, operands, part_view, {spec.layout, memory},
        std::array{stored_part(result, 0), stored_part(result, 1)});
    return {result};
  }
  TensorList destinations;
  if (call.is_in_place()) destinations.push_back(stored(call.destinations[0]));
  const TensorList results = is_in_pairs
                                 ? run(call, *lowered.either_part, compute, operands, whole_view,
                                       {paired(spec.layout), memory}, destinations)
                                 : run(call, lowered.whole, compute, operands, part_view,
                                       {spec.layout, memory}, destinations);
  if (call.is_in_place()) return {call.destinations[0]};
  return {from_stored(results[0], spec.dtype)};
}

}  // namespace plait
