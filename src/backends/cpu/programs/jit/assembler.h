#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

#include "core/program.h"

// Machine code for a loop over the rows and columns of a tile. It gives the interpreter's bits.

namespace plait::cpu::jit {

enum class Target : uint8_t { None, Avx2, Avx512 };

/// The widest that this processor has.
Target native_target();

/// How an operand moves through a tile.
enum class Pace : uint8_t {
  /// To the next element with each column.
  Dense,
  PerRow,
  Uniform,
};

struct OperandKind {
  DType dtype;
  Pace pace = Pace::Dense;
};

/// Where an operand's row starts. The loop moves it on.
struct Cursor {
  std::byte* data;
  int64_t row_stride;
};

struct LoopSpec {
  /// It has no constants, and only instructions that `can_assemble`.
  Program program;
  /// float32 or float64.
  DType compute = DType::Float32;
  std::vector<OperandKind> inputs;
  /// They are Dense, and each may be the very elements of an input.
  std::vector<DType> outputs;
};

bool can_assemble(Opcode opcode, DType compute);
bool can_load(DType dtype, DType compute);
bool can_store(DType dtype, DType compute);

struct MachineLoop {
  /// `operands` has the inputs and then the outputs. Neither count is 0.
  void (*run)(Cursor* operands, int64_t rows, int64_t columns) = nullptr;
  std::shared_ptr<void> memory{};
};

/// `run` is null if the system refuses executable memory.
MachineLoop assemble(const LoopSpec& spec, Target target);

}  // namespace plait::cpu::jit
