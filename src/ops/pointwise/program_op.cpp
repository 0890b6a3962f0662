#include "ops/pointwise/program_op.h"

#include <algorithm>
#include <utility>

#include "core/tensor_impl.h"

namespace plait {
namespace {

/// Positive if the inputs want dimension `a` to vary more slowly than `b`, negative for the
/// reverse, and zero if none has a preference.
int preference(std::span<const Layout> inputs, int64_t a, int64_t b) {
  for (const Layout& input : inputs) {
    if (input.strides[a] == 0 || input.strides[b] == 0) continue;
    if (input.strides[a] != input.strides[b]) return input.strides[a] > input.strides[b] ? 1 : -1;
    if (input.shape[a] > input.shape[b]) return 1;
  }
  return 0;
}

Layout in_preferred_order(const Dims& shape, TensorSpan tensors) {
  SmallVector<Layout, 3> inputs;
  for (const Tensor& tensor : tensors) inputs.push_back(tensor.impl().layout.broadcast_to(shape));
  // An insertion sort from row-major order, fastest dimension first, since preferences are partial.
  Dims order = Dims::filled(shape.size(), 0);
  for (int64_t i = 0; i < shape.rank(); ++i) {
    order[i] = shape.rank() - 1 - i;
    for (int64_t at = i, before = i - 1; before >= 0; --before) {
      const int wish = preference(inputs, order[before], order[at]);
      if (wish < 0) break;
      if (wish > 0) std::swap(order[before], order[std::exchange(at, before)]);
    }
  }
  Dims speed = order;
  for (int64_t i = 0; i < shape.rank(); ++i) speed[order[i]] = i;
  return Layout::dense_like(shape, speed);
}

}  // namespace

Layout broadcast_layout(std::string_view op, TensorSpan inputs) {
  if (inputs.empty()) return {};
  const Layout& first = inputs[0].impl().layout;
  const auto lies_as_first = [&](const Tensor& input) {
    const Layout& own = input.impl().layout;
    return own.shape == first.shape && own.strides == first.strides;
  };
  if (std::all_of(inputs.begin() + 1, inputs.end(), lies_as_first) && first.is_contiguous()) {
    return Layout::contiguous(first.shape);
  }
  Dims shape = first.shape;
  for (const Tensor& input : inputs) {
    const Dims& own = input.impl().layout.shape;
    if (own != shape) shape = broadcast_shapes(op, shape, own);
  }
  // Where an input is stretched, even the strides of its size-1 dimensions can set the order.
  const bool contiguous = std::all_of(inputs.begin(), inputs.end(), [&](const Tensor& input) {
    const Layout& layout = input.impl().layout;
    return layout.shape == shape ? layout.is_contiguous()
                                 : layout.strides == Layout::contiguous(layout.shape).strides;
  });
  return contiguous ? Layout::contiguous(shape) : in_preferred_order(shape, inputs);
}

Dims reduced_shape(const Dims& shape, DimSet dims) {
  Dims result = shape;
  for (int64_t d = 0; d < shape.rank(); ++d) {
    if (dims.contains(d)) result[d] = 1;
  }
  return result;
}

ProgramOp::ProgramOp(const Program& program, DType compute, OperandSpan operands)
    : program_(&program), compute_(compute) {
  for (const Operand& operand : operands) {
    std::optional<Scalar>& number = numbers_.emplace_back();
    if (!operand.is_tensor()) number.emplace(operand.scalar());
  }
}

void ProgramOp::run(Backend& backend, ViewSpan inputs, ViewSpan outputs) const {
  SmallVector<ProgramInput, 8> bound;
  const TensorView* next = inputs.data();
  for (const std::optional<Scalar>& number : numbers_) {
    ProgramInput& input = bound.emplace_back();
    if (number) {
      input.number = *number;
    } else {
      input.tensor = next++;
    }
  }
  if (reducer_ == Reducer::None) {
    return backend.run({*program_, compute_, outputs[0].shape, bound, outputs});
  }
  Dims shape;
  for (const TensorView& input : inputs) shape = broadcast_shapes(name(), shape, input.shape);
  backend.run({*program_, compute_, shape, bound, outputs, reducer_});
}

BlockedUse ProgramOp::blocked_use() const {
  // The padding would count as a division by zero.
  const bool can_fail =
      !is_floating_point(compute_) && (program_->uses(Opcode::Div) || program_->uses(Opcode::Fmod));
  return reducer_ == Reducer::None && !can_fail ? BlockedUse::Elementwise : BlockedUse::None;
}

TensorList tensors_of(OperandSpan operands) {
  TensorList tensors;
  Device device;
  for (const Operand& operand : operands) {
    if (!operand.is_tensor()) continue;
    const Device own = tensors.emplace_back(operand.tensor()).impl().storage->device();
    if (!own.is_cpu()) device = own;
  }
  if (device.is_cpu()) return tensors;
  for (Tensor& tensor : tensors) {
    if (tensor.dim() == 0 && tensor.device().is_cpu()) tensor = tensor.to(device);
  }
  return tensors;
}

}  // namespace plait
