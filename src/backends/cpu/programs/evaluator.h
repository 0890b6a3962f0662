#pragma once

#include <span>
#include <variant>

#include "backends/cpu/programs/interpreter.h"
#include "backends/cpu/programs/jit/compiled_program.h"

namespace plait::cpu {

/// Runs the tiles of a call as machine code, or else in the interpreter. Each thread has its own.
class Evaluator {
 public:
  /// `compiled` may be null.
  Evaluator(const ProgramCall& call, const jit::CompiledProgram* compiled, int64_t tile_elements)
      : engine_(compiled != nullptr
                    ? Engine(std::in_place_type<jit::Runner>, *compiled, call, tile_elements)
                    : Engine(std::in_place_type<Interpreter>, call, tile_elements)) {}

  /// As in Interpreter.
  void run(std::span<const Block> blocks, Extent extent) {
    std::visit([&](auto& engine) { engine.run(blocks, extent); }, engine_);
  }
  const std::byte* evaluate(std::span<const Block> blocks, Extent extent) {
    return std::visit([&](auto& engine) { return engine.evaluate(blocks, extent); }, engine_);
  }

 private:
  using Engine = std::variant<Interpreter, jit::Runner>;

  Engine engine_;
};

}  // namespace plait::cpu
