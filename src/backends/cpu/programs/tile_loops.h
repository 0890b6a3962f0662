#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "core/program.h"
#include "plait/dtype.h"

// The precompiled SIMD loops over which Programs are interpreted, one tile at a time.

namespace plait::cpu {

/// The widest vector. Instructions read and write whole vectors, so they need padding up to this.
inline constexpr int64_t kVectorBytes = 64;

struct TileArgument {
  const std::byte* data = nullptr;
  /// Whether `data` is one vector that stands for every element.
  bool uniform = false;
};

/// `result` may be the very elements of an argument.
using TileInstruction = void (*)(std::byte* result, const TileArgument* arguments, int64_t count);

/// Indexed by Opcode; null for those that are invalid in this compute dtype. uint8, int8 and int16
/// have the simple instructions.
const std::array<TileInstruction, kOpcodeCount>& tile_instructions(DType compute);

/// A comparison that writes exactly `count` bools, which saves a pass to narrow its result. One
/// argument at most is uniform.
TileInstruction tile_predicate(Opcode comparison, DType compute);

/// Casts exactly `count` adjacent elements.
using TileCast = void (*)(std::byte* to, const std::byte* from, int64_t count);

/// Null unless one of the two is a compute dtype, or both are narrower than int32.
TileCast tile_cast(DType to, DType from);

/// Fills `bytes` from `vector`, which repeats an element of at most eight bytes.
void repeat_vector(std::byte* to, const std::byte* vector, int64_t bytes);

/// A sum of float32 adds this many rows before it widens them, which costs more than reading.
inline constexpr int64_t kGroupedRows = 8;

/// Combines a dense tile of `rows` by `columns` values into totals, which are int64 for integers
/// and double for floating point.
struct TileReducer {
  /// `totals[r]` takes in row r.
  void (*each_row)(void* totals, const std::byte* tile, int64_t rows, int64_t columns);
  /// `totals[c]` takes in column c.
  void (*each_column)(void* totals, const std::byte* tile, int64_t rows, int64_t columns);
  /// Sets totals to the value of an empty reduction.
  void (*clear)(void* totals, int64_t count);
};

TileReducer tile_reducer(Reducer reducer, DType compute);

/// A sum that takes in the squares of the values for Mul, or their sizes for Abs, as
/// norms do. `compute` is floating-point.
TileReducer tile_sum_of(Opcode opcode, DType compute);

}  // namespace plait::cpu
