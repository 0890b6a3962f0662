#pragma once

#include <cstdint>
#include <span>

#include "backends/cpu/programs/block.h"
#include "core/program.h"

namespace plait::cpu {

/// One number for each operand of a Program call: first its outputs, then its inputs.
using PerOperand = SmallVector<int64_t, 8>;
using Blocks = SmallVector<Block, 8>;

/// One dimension of a call's indices.
struct Loop {
  int64_t size = 1;
  /// In bytes. It is zero for numbers, for broadcast inputs and for a reduction's output.
  PerOperand strides;
  /// How many indices one tile covers.
  int64_t tile = 1;

  int64_t tiles() const { return tile == 1 ? size : ceil_div(size, tile); }
};

using Loops = SmallVector<Loop, 4>;

/// How far an operand, or null for a number, moves along a dimension that it is broadcast to.
int64_t byte_stride(const TensorView* view, const Dims& shape, int64_t dim);

/// The call's dimensions from the fastest in memory to the slowest, merged where every operand
/// allows it. There are always at least two, which become a tile's columns and rows.
Loops plan_loops(const ProgramCall& call);

/// Moves a later loop into second place, to become the rows.
void make_rows(Loops& loops, size_t index);

/// Sizes the tiles of the first two loops, for at most `capacity` elements.
void choose_tiles(Loops& loops, int64_t capacity, int64_t most_columns);

/// The number of tiles in the loops that `which` lists.
int64_t count_tiles(const Loops& loops, const Dims& which);

/// Walks the tiles of some of a call's loops, the first of them fastest.
class TileCursor {
 public:
  /// At the first tile.
  TileCursor(const ProgramCall& call, const Loops& loops);

  /// Moves along the loops in `which` to their `tile`-th tile, or to the next one.
  void seek(const Dims& which, int64_t tile);
  void advance(const Dims& which);

  Extent extent() const { return {covered(1), covered(0)}; }
  std::span<const Block> blocks() const { return blocks_; }

 private:
  int64_t covered(size_t loop) const {
    return std::min(loops_[loop].tile, loops_[loop].size - position_[loop]);
  }
  void move(size_t loop, int64_t position);

  const Loops& loops_;
  Dims position_;
  Blocks blocks_;
};

}  // namespace plait::cpu
