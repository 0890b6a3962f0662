// Calls on bool and the small integers name int32 to compute in, but most give the same result in
// the width of their tensors, where a vector holds up to four times as many elements.

#include <algorithm>

#include "backends/cpu/programs/programs.h"
#include "backends/cpu/programs/tile_loops.h"

namespace plait::cpu {
namespace {

bool holds(DType dtype, Scalar number) {
  const auto value = number.as<int32_t>();
  if (dtype == DType::UInt8) return value == static_cast<uint8_t>(value);
  return value == (dtype == DType::Int8 ? static_cast<int8_t>(value) : static_cast<int16_t>(value));
}

/// Whether the result's low bits depend on only the low bits of this argument.
bool reads_low_bits(Opcode opcode, int argument) {
  if (opcode == Opcode::Select) return argument > 0;
  return !is_comparison(opcode) && opcode != Opcode::Min && opcode != Opcode::Max &&
         opcode != Opcode::Abs;
}

/// Whether the result is within any range that holds the arguments.
bool stays_in_range(Opcode opcode) {
  return (opcode >= Opcode::Min && opcode <= Opcode::Xor) || opcode == Opcode::Select;
}

/// Of the dtypes that have loops, the narrowest that holds the values of every tensor.
DType widest_tensor(const ProgramCall& call) {
  DType widest = DType::Bool;
  const auto include = [&](DType dtype) {
    widest = promote_types(widest, is_wide_unsigned(dtype) ? DType::Int64 : dtype);
  };
  for (const TensorView& output : call.outputs) include(output.dtype);
  for (const ProgramInput& input : call.inputs) {
    if (input.tensor != nullptr) include(input.tensor->dtype);
  }
  return widest == DType::Bool ? DType::UInt8 : widest;
}

}  // namespace

DType narrowest_compute(const ProgramCall& call) {
  if (call.compute != DType::Int32) return call.compute;
  const DType narrow = widest_tensor(call);
  if (is_floating_point(narrow) || itemsize(narrow) >= 4) return call.compute;
  // Whether each value is whole in the narrow dtype; otherwise only its low bits are right.
  SmallVector<uint8_t, 32> whole;
  for (const Instruction& step : call.program.instructions) {
    bool is_whole = stays_in_range(step.opcode);
    if (step.opcode == Opcode::Input) {
      const ProgramInput& input = call.inputs[step.arguments[0]];
      is_whole = input.tensor != nullptr || holds(narrow, input.number);
    } else if (step.opcode == Opcode::Constant) {
      is_whole = holds(narrow, step.constant);
    } else if (tile_instructions(narrow)[static_cast<size_t>(step.opcode)] == nullptr) {
      return call.compute;
    }
    for (int a = 0; a < arity(step.opcode); ++a) {
      if (whole[step.arguments[a]] != 0) continue;
      if (!reads_low_bits(step.opcode, a)) return call.compute;
      is_whole = false;
    }
    whole.push_back(is_whole ? 1 : 0);
  }
  for (size_t k = 0; k < call.outputs.size(); ++k) {
    const bool needs_all_bits = call.outputs[k].dtype == DType::Bool;
    if (needs_all_bits && whole[call.program.outputs[k]] == 0) return call.compute;
  }
  return narrow;
}

}  // namespace plait::cpu
