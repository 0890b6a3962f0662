#include "ops/shape/strided.h"

#include <algorithm>
#include <utility>

#include "core/split.h"
#include "ops/creation/copy.h"
#include "ops/shape/view_op.h"
#include "plait/ops/creation.h"
#include "plait/ops/indexing.h"
#include "plait/ops/pointwise.h"
#include "plait/ops/reduction.h"

namespace plait {
namespace {

/// Any layout over the elements of the input.
class Strided final : public ViewOp<Strided> {
 public:
  static constexpr std::string_view kName = "as_strided";

  Strided(Layout input, Layout layout) : input_(std::move(input)), layout_(std::move(layout)) {}

  Layout layout(const Layout& /*input*/) const { return layout_; }
  Tensor inverse(const Tensor& grad, const Dims& /*input_shape*/) const {
    if (layout_.numel() != input_.numel() || !layout_.is_dense() || !input_.is_dense()) {
      return strided_view_gradient(grad, layout_, input_);
    }
    // Both have the same elements, so no others need zeros.
    const Tensor dense = with_strides(grad, layout_.strides);
    return restrided(dense, {input_.shape, input_.strides, dense.impl().layout.offset});
  }

 private:
  Layout input_;
  Layout layout_;
};

}  // namespace

Tensor restrided(const Tensor& input, Layout layout) {
  return Strided(input.impl().layout, std::move(layout)).of(input);
}

Tensor with_strides(const Tensor& input, const Dims& strides) {
  const Layout& layout = input.impl().layout;
  if (layout.addresses_same_elements({layout.shape, strides, layout.offset})) return input;
  return copy_as(input, {{layout.shape, strides}, input.dtype(), Packing::LikeInputs});
}

Tensor unlinked(Tensor view) {
  view.is_leaf();  // catches up with any write to the base
  view.impl().history.leave_base();
  return view;
}

bool may_overlap_itself(const Layout& layout) {
  if (layout.numel() == 0) return false;
  const Dims order = stride_order(layout.strides);
  int64_t extent = 1;
  for (size_t i = order.size(); i-- > 0;) {
    const int64_t size = layout.shape[order[i]];
    if (size > 1 && layout.strides[order[i]] < extent) return true;
    extent += (size - 1) * layout.strides[order[i]];
  }
  return false;
}

StridedBuffer::StridedBuffer(const Layout& a, const Layout& b, const TensorOptions& options)
    : start_(std::min(a.offset, b.offset)) {
  const int64_t length = std::max(a.offset + a.extent(), b.offset + b.extent()) - start_;
  // In the shape of the tensor that it stands for, it can be split over ranks as that is.
  for (const Layout* whole : {&a, &b}) {
    if (Proposals::in_force().empty() || !whole->is_dense() || whole->numel() != length) continue;
    const Tensor blank = zeros({}, options).expand(whole->shape);
    flat_ = restrided(copy_as(blank, {{whole->shape, whole->strides}, blank.dtype()}),
                      Layout::contiguous(length));
    return;
  }
  flat_ = zeros(length, options);
}

Tensor StridedBuffer::view(Layout layout) const {
  layout.offset -= start_;
  return restrided(flat_, std::move(layout));
}

void StridedBuffer::sum_into(const Layout& layout, const Tensor& values) const {
  Layout distinct = layout;
  for (size_t d = 0; d < layout.shape.size(); ++d) {
    if (layout.strides[d] == 0 && layout.shape[d] > 1) distinct.shape[d] = 1;
  }
  const Tensor sums = sum_to_size(values, distinct.shape);
  if (!may_overlap_itself(distinct)) {
    view(distinct).copy_(sums);
    return;
  }
  distinct.offset -= start_;
  const Tensor positions = arange(flat_.numel(), {DType::Int64, flat_.device()});
  index_put_(flat_, {alias(positions, distinct)}, sums, true);
}

Tensor as_strided_gradient(const Tensor& grad, const Layout& view, const Layout& base) {
  if (view.numel() == 0 || base.numel() == 0) return zeros(base.shape, grad.options());
  const StridedBuffer buffer(view, base, grad.options());
  buffer.sum_into(view, grad);
  if (!may_overlap_itself(base)) return buffer.view(base);
  const StridedBuffer sharers(base, base, {DType::Int64, grad.device()});
  sharers.sum_into(base, ones({}, {DType::Int64, grad.device()}).expand(base.shape));
  return buffer.view(base) / sharers.view(base);
}

Tensor strided_view_gradient(const Tensor& grad, const Layout& view, const Layout& base) {
  PLAIT_CHECK(!may_overlap_itself(base),
              "backward: cannot follow a write to a tensor that overlaps itself (shape {}, strides "
              "{}); clone() it first",
              base.shape, base.strides);
  return as_strided_gradient(grad, view, base);
}

}  // namespace plait
