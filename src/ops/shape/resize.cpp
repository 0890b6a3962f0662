#include "ops/shape/resize.h"

#include <utility>

#include "core/check.h"
#include "core/memory_users.h"
#include "core/split.h"
#include "core/tensor_impl.h"
#include "core/tracer.h"
#include "plait/ops/creation.h"
#include "plait/ops/layout_views.h"
#include "plait/ops/views.h"

namespace plait {
namespace {

/// Whoever else uses the memory would be left behind.
void check_can_grow(std::string_view op, const Storage& storage, const Dims& shape) {
  const char* obstacle = storage.shared_memory() ? "is shared with other processes"
                         : storage.is_borrowed() ? "is pinned, or belongs to someone else"
                         : storage.is_exported() ? "is in use by a NumPy or DLPack array"
                                                 : nullptr;
  PLAIT_CHECK(obstacle == nullptr,
              "{}: the shape {} needs more than the tensor's {} bytes, but its storage is not "
              "resizable, as the memory {}; clone() it first",
              op, shape, storage.bytes(), obstacle);
}

/// Whether a new storage would do as well as a grown one. Graphs can repeat only the first.
bool has_no_views(const TensorImpl& impl) {
  const bool is_traced_and_empty = active_tracer() != nullptr && impl.storage->bytes() == 0;
  return impl.layout.offset == 0 && (impl.storage.use_count() == 1 || is_traced_and_empty);
}

void move_to_new_storage(const Tensor& tensor, const Dims& shape, Values values) {
  if (values == Values::Overwritten) return tensor.set_data(empty(shape, tensor.options()));
  const Tensor larger = zeros(shape, tensor.options());
  const auto kept = static_cast<int64_t>(tensor.impl().storage->bytes()) / itemsize(tensor.dtype());
  narrow(ravel(larger), 0, 0, kept).copy_(alias(tensor, Layout::contiguous(kept)));
  tensor.set_data(larger);
}

/// Autograd records a write to a view on its base, and would lose the part that lies outside. So
/// the view counts as one whose base has moved, which refuses such a write.
void note_if_outside_base(TensorImpl& view) {
  if (!view.history.base.defined()) return;
  const TensorImpl& base = view.history.base.impl();
  const auto end_of = [](const TensorImpl& impl) {
    return (impl.layout.offset + impl.layout.extent()) * itemsize(impl.dtype);
  };
  if (!base.layout.is_dense() || end_of(view) > end_of(base)) {
    view.history.base_placement = base.history.placement - 1;
  }
}

}  // namespace

void resize(std::string_view op, const Tensor& tensor, const Dims& shape, Values values) {
  check_shape(op, shape);
  PLAIT_CHECK(tensor.is_leaf(), "{}: cannot resize a tensor that is part of a graph", op);
  TensorImpl& impl = tensor.impl();
  PLAIT_CHECK(!is_split_tensor(tensor),
              "{}: cannot resize a tensor that is split over ranks; use mesh.gather() first", op);
  touch_in_trace(tensor);
  Layout layout = Layout::contiguous(shape);
  layout.offset = impl.layout.offset;
  const size_t bytes = (layout.offset + layout.numel()) * itemsize(impl.dtype);
  if (layout.numel() > 0 && bytes > impl.storage->bytes()) {
    check_can_grow(op, *impl.storage, shape);
    if (has_no_views(impl)) return move_to_new_storage(tensor, shape, values);
    interrupt_trace("grows a tensor that is an argument, or has views");
    impl.storage->grow(bytes, UnlockedWork::is_running());
  }
  impl.layout = std::move(layout);
  note_if_outside_base(impl);
  ++impl.history.placement;
  impl.history.accumulator.reset();
}

const Tensor& resize_(const Tensor& input, const Dims& shape) {
  PLAIT_CHECK(!input.requires_grad(), "resize_: cannot resize variables that require grad");
  if (shape != input.shape()) resize("resize_", input, shape, Values::Kept);
  return input;
}

}  // namespace plait
