#pragma once

#include "core/layout.h"
#include "plait/tensor.h"

namespace plait {

/// A view with any layout, which must reach only elements of `input`.
Tensor restrided(const Tensor& input, Layout layout);

/// `input` if it has these strides, which are dense, wherever they matter. Otherwise a copy.
Tensor with_strides(const Tensor& input, const Dims& strides);

/// Has autograd treat a view of a temporary, which nobody else can see, as a tensor of its own.
Tensor unlinked(Tensor view);

/// False only where it is certain that every index has an element of its own.
bool may_overlap_itself(const Layout& layout);

/// Zeroed memory that stands in for a storage, so that gradients can be written under one layout
/// and read under another. Its views are differentiable.
class StridedBuffer {
 public:
  /// Covers every element of both layouts.
  StridedBuffer(const Layout& a, const Layout& b, const TensorOptions& options);

  /// `layout` is one of the two.
  Tensor view(Layout layout) const;
  /// Writes `values` to elements that are still zero, summing those that `layout` puts together.
  void sum_into(const Layout& layout, const Tensor& values) const;

 private:
  int64_t start_;
  Tensor flat_;
};

/// The gradient of a tensor laid out as `base`, from that of a view laid out as `view`. Indices of
/// `base` that share an element share its gradient.
Tensor as_strided_gradient(const Tensor& grad, const Layout& view, const Layout& base);

/// The same after a write, which cannot be followed if `base` overlaps itself.
Tensor strided_view_gradient(const Tensor& grad, const Layout& view, const Layout& base);

}  // namespace plait
