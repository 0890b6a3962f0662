#include "ops/strided.h"

#include <algorithm>
#include <utility>

#include "ops/view_op.h"
#include "plait/ops/creation.h"
#include "plait/ops/reduction.h"

namespace plait {
namespace {

/// Any layout over a flat tensor that starts its storage.
class Strided final : public ViewOp<Strided> {
 public:
  static constexpr std::string_view kName = "as_strided";

  explicit Strided(Layout layout) : layout_(std::move(layout)) {}

  Layout layout(const Layout& /*input*/) const { return layout_; }
  Tensor inverse(const Tensor& grad, const Dims& input_shape) const {
    return strided_view_gradient(grad, layout_, Layout::contiguous(input_shape));
  }

 private:
  Layout layout_;
};

}  // namespace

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
    : start_(std::min(a.offset, b.offset)),
      flat_(zeros(std::max(a.offset + a.extent(), b.offset + b.extent()) - start_, options)) {}

Tensor StridedBuffer::view(Layout layout) const {
  layout.offset -= start_;
  return Strided(std::move(layout)).of(flat_);
}

Tensor strided_view_gradient(const Tensor& grad, const Layout& view, const Layout& base) {
  Layout distinct = view;
  for (size_t d = 0; d < view.shape.size(); ++d) {
    if (view.strides[d] == 0 && view.shape[d] > 1) distinct.shape[d] = 1;
  }
  PLAIT_CHECK(!may_overlap_itself(distinct) && !may_overlap_itself(base),
              "backward: cannot follow a write to a tensor that overlaps itself (shape {}, strides "
              "{}); clone() it first",
              base.shape, base.strides);
  const StridedBuffer buffer(distinct, base, grad.options());
  buffer.view(distinct).copy_(sum_to_size(grad, distinct.shape));
  return buffer.view(base);
}

}  // namespace plait
