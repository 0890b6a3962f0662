#pragma once

#include <array>
#include <memory>
#include <span>

#include "backends/cpu/programs/block.h"
#include "backends/cpu/programs/jit/assembler.h"
#include "backends/cpu/programs/tile_loops.h"
#include "backends/cpu/runtime/scratch.h"

// A Program as machine code. Its arithmetic becomes loops that keep their values in registers.
// Functions such as `log` run between those on whole tiles, by the interpreter's own routines.

namespace plait::cpu::jit {

struct CompiledProgram;

/// Null where the interpreter is as fast, or the only way. `column_strides` are in bytes, for the
/// outputs and then the inputs. Of a reduction it computes the terms.
std::shared_ptr<const CompiledProgram> compile(const ProgramCall& call,
                                               std::span<const int64_t> column_strides);

/// Whether it keeps no tile of its own, so that tiles may have any size.
bool takes_any_tile(const CompiledProgram& program);

/// Runs one call of a CompiledProgram as an Interpreter would. Each thread has its own.
class Runner {
 public:
  Runner(const CompiledProgram& program, const ProgramCall& call, int64_t tile_elements);

  void run(std::span<const Block> blocks, Extent extent);
  const std::byte* evaluate(std::span<const Block> blocks, Extent extent);

 private:
  std::byte* tile(int index) const { return tiles_ + index * tile_bytes_; }
  std::byte* uniform(int index) const { return uniforms_ + index * kVectorBytes; }

  const CompiledProgram& program_;
  DType compute_;
  int64_t tile_bytes_;
  std::byte* uniforms_;
  std::byte* tiles_;
  Scratch large_room_;
  alignas(kVectorBytes) std::array<std::byte, 8 * kTileBytes> room_;
};

/// Until the end of the scope, this thread's calls are compiled for `target`, or with None
/// interpreted. Tests use it to hold the two against each other.
class TargetScope {
 public:
  explicit TargetScope(Target target);
  TargetScope(const TargetScope&) = delete;
  TargetScope& operator=(const TargetScope&) = delete;
  ~TargetScope();

 private:
  Target previous_;
};

/// How many calls this thread has given to machine code.
int64_t compiled_calls();

}  // namespace plait::cpu::jit
