#pragma once

#include <cstdint>
#include <memory>

#include "backends/cpu/programs/jit/compiled_program.h"
#include "backends/cpu/programs/loop_nest.h"
#include "backends/cpu/simd/upcoming.h"
#include "core/program.h"

namespace plait::cpu {

/// The Program that follows a kernel, as in `Backend::run_with_epilogue`. The kernel may run it on
/// each part of the result while that part is still in cache.
class Epilogue {
 public:
  /// A part of this size repays its start, and still fits the first-level cache.
  static constexpr int64_t kPartElements = 3072;

  Epilogue(const ProgramCall& call, const TensorView& result) : call_(call), result_(result) {}

  /// Asks to run it on `memory`, a matrix without gaps. This is refused, with null, unless that is
  /// the result itself and every operand is a matrix too. Otherwise `run` must see each element
  /// once.
  const Epilogue* claim(const void* memory, int64_t columns);

  /// Runs it on the part of the matrix that starts at (row, column). Threads may call it at once.
  void run(int64_t row, int64_t column, Extent part) const;

  /// Adds what it will read and write in these rows, besides the result.
  void announce(int64_t row, int64_t rows, Upcoming& upcoming) const;

  /// The last whole matrix that it reads or writes besides the result, as a residual is; or null.
  const Block* other_matrix() const;

  /// Runs all of it, unless the kernel has claimed it.
  void finish() const;

 private:
  const ProgramCall& call_;
  const TensorView& result_;
  /// The operands as matrices. It is empty until it is claimed.
  Blocks blocks_;
  std::shared_ptr<const jit::CompiledProgram> compiled_;
};

}  // namespace plait::cpu
