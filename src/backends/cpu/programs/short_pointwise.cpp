// Pointwise calls on a few elements, for which planning loops and tiles would take far longer than
// the arithmetic.

#include <algorithm>
#include <array>
#include <cstring>

#include "backends/cpu/programs/block.h"
#include "backends/cpu/programs/interpreter.h"
#include "backends/cpu/programs/programs.h"
#include "backends/cpu/programs/tile_loops.h"
#include "core/dispatch.h"

namespace plait::cpu {
namespace {

constexpr int64_t kMostElements = 64;
constexpr size_t kMostInstructions = 32;

struct alignas(kVectorBytes) Register {
  std::array<std::byte, kMostElements * sizeof(double)> bytes;
};

/// Loads a tensor that is contiguous or has one element, and refuses any other.
bool load(std::byte* target, const TensorView& view, DType compute, int64_t count) {
  const int64_t own = view.numel();
  if (own != 1 && (own != count || !view.is_contiguous())) return false;
  if (own == count && view.dtype == compute) {
    std::memcpy(target, view.bytes(), count * itemsize(compute));
  } else {
    const Block source{view.bytes(), 0, own == count ? itemsize(view.dtype) : 0, view.dtype};
    load_block(target, compute, source, {1, count});
  }
  return true;
}

void store(const TensorView& view, const std::byte* values, DType compute, int64_t count) {
  if (view.dtype == compute) {
    std::memcpy(view.bytes(), values, count * itemsize(compute));
  } else {
    store_block(Block::dense(view.bytes(), {1, count}, view.dtype), values, compute, {1, count});
  }
}

void fill(Register& target, Scalar number, DType compute, int64_t count) {
  dispatch_compute(compute, [&]<typename T>() {
    std::fill_n(reinterpret_cast<T*>(target.bytes.data()), count, number.as<T>());
  });
}

}  // namespace

bool run_short_pointwise(const ProgramCall& call, int64_t elements) {
  const std::vector<Instruction>& instructions = call.program.instructions;
  if (elements > kMostElements || instructions.size() > kMostInstructions) return false;
  for (const TensorView& output : call.outputs) {
    if (!output.is_contiguous()) return false;
  }

  const auto& loops = tile_instructions(call.compute);
  std::array<Register, kMostInstructions> registers;
  SmallVector<TileArgument, kMostInstructions> values;
  for (size_t i = 0; i < instructions.size(); ++i) {
    const Instruction& step = instructions[i];
    std::byte* result = registers[i].bytes.data();
    const ProgramInput* input =
        step.opcode == Opcode::Input ? &call.inputs[step.arguments[0]] : nullptr;
    values.emplace_back().data = result;
    if (input != nullptr && input->tensor != nullptr) {
      if (!load(result, *input->tensor, call.compute, elements)) return false;
    } else if (arity(step.opcode) == 0) {
      const int64_t count = std::max(elements, kVectorBytes / itemsize(call.compute));
      fill(registers[i], input != nullptr ? input->number : constant_of(step, call.compute),
           call.compute, count);
      values[i].uniform = true;
    } else {
      const TileInstruction loop = loops[static_cast<size_t>(step.opcode)];
      if (loop == nullptr) return false;
      std::array<TileArgument, 3> arguments;
      for (int a = 0; a < arity(step.opcode); ++a) {
        arguments[a].data = values[step.arguments[a]].data;
        arguments[a].uniform = values[step.arguments[a]].uniform;
      }
      loop(result, arguments.data(), elements);
    }
  }
  for (size_t k = 0; k < call.outputs.size(); ++k) {
    store(call.outputs[k], values[call.program.outputs[k]].data, call.compute, elements);
  }
  return true;
}

}  // namespace plait::cpu
