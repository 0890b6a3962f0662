#include "backends/cpu/kernels/staging.h"

#include <utility>

namespace plait::cpu {

Staged::Staged(const TensorView& tensor, DType dtype, Order order) {
  if (!tensor.defined) return;
  Layout layout = dense_layout(tensor.shape, order);
  const bool in_order =
      order == Order::RowMajor ? tensor.is_contiguous() : tensor.is_channels_last();
  if (in_order && tensor.dtype == dtype && !tensor.blocked) {
    layout.offset = tensor.offset;
    view_ = tensor.with(std::move(layout));
  } else {
    scratch_ = Scratch(tensor.numel() * itemsize(dtype));
    view_ = {scratch_.data(), dtype, std::move(layout)};
  }
}

StagedInput::StagedInput(const TensorView& input, DType dtype, Order order)
    : Staged(input, dtype, order) {
  if (is_copy()) copy(view(), input);
}

void StagedOutput::commit() const {
  if (is_copy()) copy(output_, view());
}

}  // namespace plait::cpu
