#include "backends/cpu/kernels/staging.h"

#include <utility>

#include "backends/cpu/programs/programs.h"
#include "backends/cpu/runtime/allocator.h"
#include "core/copy.h"
#include "core/dispatch.h"

namespace plait::cpu {

void copy(const TensorView& destination, const TensorView& source) {
  copy_elements(backend_of(Device()), destination, source);
}

void fill(const TensorView& destination, Scalar value) {
  const ProgramInput input{nullptr, value};
  run_pointwise({identity_program(),
                 compute_dtype(destination.dtype),
                 destination.shape,
                 {&input, 1},
                 {&destination, 1}});
}

Scratch::Scratch(int64_t bytes) : allocation_(allocator().allocate(bytes)) {}

Scratch::Scratch(Scratch&& other) noexcept : allocation_(std::exchange(other.allocation_, {})) {}

Scratch& Scratch::operator=(Scratch&& other) noexcept {
  std::swap(allocation_, other.allocation_);
  return *this;
}

Scratch::~Scratch() { allocator().deallocate(allocation_); }

Staged::Staged(const TensorView& tensor, DType dtype, Order order) {
  if (!tensor.defined) return;
  Layout layout = order == Order::RowMajor ? Layout::contiguous(tensor.shape)
                                           : Layout::channels_last(tensor.shape);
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
