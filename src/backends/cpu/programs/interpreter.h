#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <utility>

#include "backends/cpu/programs/block.h"
#include "backends/cpu/programs/tile_loops.h"
#include "backends/cpu/runtime/scratch.h"
#include "core/program.h"

namespace plait::cpu {

/// The value of a Constant, as a number that can be cast to `compute`.
Scalar constant_of(const Instruction& step, DType compute);

/// Whether the input has one value at every index.
bool is_uniform(const ProgramInput& input);

/// Fills one vector with the value of an instruction that is the same at every index.
void compute_uniform(std::byte* vector, const ProgramCall& call, const Instruction& step,
                     const TileArgument* arguments);

/// Runs a Program on one tile at a time, with one SIMD loop for each instruction. Each thread has
/// its own. Values that are the same at every index are computed once, and tensors that already
/// have the compute dtype are read and written where they lie.
class Interpreter {
 public:
  /// How many elements a tile of this call may have.
  static int64_t capacity(const ProgramCall& call);

  /// No tile may have more than `tile_elements`.
  Interpreter(const ProgramCall& call, int64_t tile_elements);

  /// Computes a tile and writes the outputs. `blocks` has the outputs and then the inputs.
  void run(std::span<const Block> blocks, Extent extent);
  /// Computes a tile, and returns the dense values of the one output without writing them.
  const std::byte* evaluate(std::span<const Block> blocks, Extent extent);

 private:
  /// What an instruction has computed.
  struct Value {
    TileArgument where;
    /// Its own tile, which it may share with values that are not live at the same time.
    std::byte* room = nullptr;
    int last_use = 0;
    /// The output that it may write directly, or -1.
    int writes_output = -1;
    /// For an input: what `room` holds, so that a broadcast block is loaded only once.
    const std::byte* loaded_from = nullptr;
    Extent loaded_extent;
  };

  void make_uniform(size_t index);
  void assign_rooms(int64_t tile_bytes);
  bool overwrites_live_input(size_t output, int instruction) const;
  /// Runs the first `steps` instructions.
  void compute(std::span<const Block> blocks, Extent extent, size_t steps, bool writes);
  void load(Value& value, const Block& block, Extent extent, bool in_place) const;
  std::array<TileArgument, 3> arguments_of(const Instruction& step) const;
  const std::byte* dense(size_t index, int64_t count);

  const ProgramCall& call_;
  const std::array<TileInstruction, kOpcodeCount>& loops_;
  /// Stands in for the last instruction, if that is a comparison and gives the one, bool output.
  TileInstruction predicate_ = nullptr;
  /// Stands in for the whole Program, if that only casts a tensor.
  TileCast cast_ = nullptr;
  SmallVector<Value, 24> values_;
  std::byte* unused_room_;
  std::byte* spare_tile_ = nullptr;
  /// Which value it holds, and how many times.
  std::pair<size_t, int64_t> in_spare_tile_{};
  Scratch large_room_;
  alignas(kVectorBytes) std::array<std::byte, 16 * kTileBytes> room_;
};

}  // namespace plait::cpu
