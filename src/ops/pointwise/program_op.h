#pragma once

#include <optional>

#include "core/op.h"
#include "ops/pointwise/pointwise.h"

namespace plait {

/// The shape that the tensors broadcast to, with the order of strides that PyTorch gives a
/// pointwise result: that of the earliest input that has one.
Layout broadcast_layout(std::string_view op, TensorSpan inputs);

/// `shape` with size 1 in `dims`.
Dims reduced_shape(const Dims& shape, DimSet dims);

/// An op that runs a Program. The tensors among the operands are the op's inputs, and the numbers
/// are its attributes.
class ProgramOp : public Op {
 public:
  void run(Backend& backend, ViewSpan inputs, ViewSpan outputs) const final;
  bool can_overwrite(size_t /*input*/) const final { return reducer_ == Reducer::None; }
  BlockedUse blocked_use() const final;
  std::optional<ProgramUse> program_use() const final {
    return {{*program_, compute_, reducer_, numbers_}};
  }

 protected:
  ProgramOp(const Program& program, DType compute, OperandSpan operands);

  /// The number at an operand's place; nothing where the next input goes.
  SmallVector<std::optional<Scalar>, 6> numbers_;
  const Program* program_;
  DType compute_;
  Reducer reducer_ = Reducer::None;
};

/// The tensors among `operands`. A 0-d CPU tensor is moved to the device of the others.
TensorList tensors_of(OperandSpan operands);

}  // namespace plait
