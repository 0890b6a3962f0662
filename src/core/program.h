#pragma once

#include <span>
#include <string_view>

#include "core/layout.h"
#include "core/tensor_view.h"
#include "plait/plugin/program.h"
#include "plait/scalar.h"

namespace plait {

/// Gives "less_equal".
std::string_view to_string(Opcode opcode);

/// What one input of a Program is bound to: a tensor, or else a number.
struct ProgramInput {
  const TensorView* tensor = nullptr;
  Scalar number;
};

/// Runs a Program at every index of `shape`, to which the inputs broadcast. Inputs are cast to
/// `compute` and results to their outputs' dtypes. An output may be the very elements of an input.
///
/// With a reducer the first output has `shape`'s rank, and values are combined along the dimensions
/// where its size differs from `shape`'s. Only a back end that `joins_loops` gets further outputs:
/// more totals of that shape, and values that are stored as they are.
struct ProgramCall {
  const Program& program;
  /// int32, int64, uint64, float32 or float64.
  DType compute;
  const Dims& shape;
  std::span<const ProgramInput> inputs;
  ViewSpan outputs;
  Reducer reducer = Reducer::None;
};

}  // namespace plait
