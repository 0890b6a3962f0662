#include <algorithm>
#include <array>
#include <numeric>

#include "backends/cpu/programs/evaluator.h"
#include "backends/cpu/programs/loop_nest.h"
#include "backends/cpu/programs/pairs.h"
#include "backends/cpu/programs/programs.h"
#include "backends/cpu/runtime/threads.h"
#include "core/copy.h"

namespace plait::cpu {
namespace {

/// A square tile uses whole cache lines of a tensor that is read across its rows.
constexpr int64_t kTransposedColumns = 32;
/// For copies and machine code, which keep no tile in the cache, and gain from long runs.
constexpr int64_t kLongRunElements = 16384;

/// If some input runs fastest along another loop than the output does, makes that the rows.
bool pair_transposed_loops(Loops& loops) {
  for (size_t operand = 0; operand < loops[0].strides.size(); ++operand) {
    size_t fastest = 0;
    for (size_t i = 1; i < loops.size(); ++i) {
      const int64_t stride = loops[i].strides[operand];
      if (stride != 0 && stride < loops[fastest].strides[operand]) fastest = i;
    }
    if (fastest != 0) {
      make_rows(loops, fastest);
      return true;
    }
  }
  return false;
}

/// Where the first two loops make a tiny tile, as in a pixel shuffle, a longer one becomes the
/// rows.
void lengthen_rows(Loops& loops) {
  constexpr int64_t kTinyTile = 32;
  if (loops[0].size * loops[1].size >= kTinyTile) return;
  const auto* longer = std::find_if(loops.begin() + 2, loops.end(), [&](const Loop& loop) {
    return loop.size >= 4 * loops[1].size;
  });
  if (longer != loops.end()) make_rows(loops, longer - loops.begin());
}

/// The input that the call only copies, in which case no arithmetic needs to see it.
const ProgramInput* copied_input(const ProgramCall& call) {
  const Instruction& first = call.program.instructions[0];
  if (call.program.instructions.size() > 1 || call.outputs.size() > 1 ||
      first.opcode != Opcode::Input) {
    return nullptr;
  }
  const ProgramInput& input = call.inputs[first.arguments[0]];
  return input.tensor != nullptr && input.tensor->dtype == call.outputs[0].dtype ? &input : nullptr;
}

/// Roughly how many simple operations one element takes.
int64_t cost(const Program& program) {
  int64_t total = 0;
  for (const Instruction& step : program.instructions) {
    const bool slow = needs_floats(step.opcode) || step.opcode == Opcode::Gcd ||
                      (step.opcode >= Opcode::Div && step.opcode <= Opcode::Pow);
    total += slow ? 8 : 1;
  }
  return ceil_div(total, 3);
}

void run_in_tiles(const ProgramCall& call, int64_t elements, const ProgramInput* copied) {
  Loops loops = plan_loops(call);
  const int64_t capacity = Interpreter::capacity(call);
  // Machine code takes a vector for each row, where the interpreter gathers short rows into one.
  const bool has_many_short_rows = loops[0].size <= 3 && loops[1].size >= kMaxTileElements;
  const auto compiled = has_many_short_rows ? nullptr : jit::compile(call, loops[0].strides);
  const bool runs_long = copied != nullptr || (compiled && jit::takes_any_tile(*compiled));
  const bool transposes = pair_transposed_loops(loops);
  lengthen_rows(loops);
  if (transposes) {
    choose_tiles(loops, capacity, std::max(kTransposedColumns, capacity / loops[1].size / 16 * 16));
  } else {
    // Threads get whole tiles, so there have to be several for each.
    const int64_t longest =
        std::clamp(elements / 16 / capacity * capacity, capacity, kLongRunElements);
    const int64_t size = copied != nullptr ? kLongRunElements : runs_long ? longest : capacity;
    choose_tiles(loops, size, size);
    // Whole vectors are read and written where they lie, so a long row's odd end is its own tile.
    const int64_t lanes = kVectorBytes / itemsize(call.compute);
    if (!runs_long && loops[1].tile == 1 && loops[0].tile > capacity / 2) {
      loops[0].tile = loops[0].tile / lanes * lanes;
    }
  }
  const int64_t tile_elements = loops[0].tile * loops[1].tile;
  Dims all = Dims::filled(loops.size(), 0);
  std::iota(all.begin(), all.end(), 0);

  const auto run_tiles = [&](int64_t begin, int64_t end) {
    TileCursor cursor(call, loops);
    cursor.seek(all, begin);
    if (copied != nullptr) {
      const size_t source = 1 + (copied - call.inputs.data());
      for (int64_t tile = begin; tile < end; ++tile, cursor.advance(all)) {
        move_block(cursor.blocks()[0], cursor.blocks()[source], cursor.extent());
      }
      return;
    }
    Evaluator evaluator(call, compiled.get(), tile_elements);
    for (int64_t tile = begin; tile < end; ++tile, cursor.advance(all)) {
      evaluator.run(cursor.blocks(), cursor.extent());
    }
  };
  if (elements == tile_elements) return run_tiles(0, 1);
  parallel_for(count_tiles(loops, all), grain_for(tile_elements * cost(call.program)), run_tiles);
}

void run_copy(const ProgramCall& call, int64_t elements, const ProgramInput& copied) {
  const std::optional<TensorView> output = with_joined_pairs(call.outputs[0]);
  const std::optional<TensorView> source =
      output ? with_joined_pairs(*copied.tensor) : std::nullopt;
  if (!source) return run_in_tiles(call, elements, &copied);
  const ProgramInput input{&*source, {}};
  run_in_tiles({identity_program(), output->dtype, output->shape, {&input, 1}, {&*output, 1}},
               elements / 2, &input);
}

/// Whether the call gives every index the same value, as a fill does.
bool is_fill(const ProgramCall& call) {
  const auto reads_tensor = [&](const Instruction& step) {
    return step.opcode == Opcode::Input && call.inputs[step.arguments[0]].tensor != nullptr;
  };
  return call.outputs.size() == 1 && std::ranges::none_of(call.program.instructions, reads_tensor);
}

/// Computes the value once, and copies it.
void run_fill(const ProgramCall& call, int64_t elements) {
  alignas(uint64_t) std::array<std::byte, sizeof(uint64_t)> element{};
  const TensorView value(element.data(), call.outputs[0].dtype, Layout::contiguous(Dims()));
  // A fill in place has its tensor among the inputs, unread.
  SmallVector<ProgramInput, 4> numbers;
  for (const ProgramInput& given : call.inputs) numbers.push_back({nullptr, given.number});
  run_pointwise({call.program, call.compute, value.shape, numbers, {&value, 1}});
  const ProgramInput input{&value, {}};
  run_in_tiles({identity_program(), call.compute, call.shape, {&input, 1}, call.outputs}, elements,
               &input);
}

}  // namespace

void run_pointwise(const ProgramCall& call) {
  const int64_t elements = call.shape.product();
  if (elements == 0) return;
  const ProgramInput* copied = copied_input(call);
  if (copied != nullptr && copied->tensor->buffer == call.outputs[0].buffer &&
      copied->tensor->addresses_same_elements(call.outputs[0])) {
    return;
  }
  if (copied != nullptr) return run_copy(call, elements, *copied);
  if (run_short_pointwise(call, elements)) return;
  if (elements > kMaxTileElements && is_fill(call)) return run_fill(call, elements);
  ProgramCall narrowed = call;
  narrowed.compute = narrowest_compute(call);
  run_in_tiles(narrowed, elements, nullptr);
}

}  // namespace plait::cpu
