#include "core/op.h"

#include "core/tensor_impl.h"

namespace plait {
namespace {

/// PyTorch's rule. It goes by the order of strides, not by density, so that a crop counts too, and
/// takes a layout that suits both formats for row-major.
bool suggests_channels_last(const Layout& layout) {
  if (layout.rank() < 4 || layout.rank() > 5 || layout.numel() == 0 || layout.strides[1] == 0) {
    return false;
  }
  int64_t extent = layout.strides[1] * layout.shape[1];
  for (int64_t d = layout.rank() - 1; d > 1; --d) {
    if (layout.strides[d] < extent) return false;
    extent = layout.strides[d] * layout.shape[d];
  }
  return layout.strides[0] >= extent && extent != layout.strides[1];
}

}  // namespace

ResultSpec ResultSpec::image_like(const Tensor& model, const Dims& shape, DType dtype,
                                  Packing packing) {
  const Layout& layout = model.impl().layout;
  const bool channels_last = shape.rank() == layout.rank() && suggests_channels_last(layout);
  return {channels_last ? Layout::channels_last(shape) : Layout::contiguous(shape), dtype, packing};
}

std::optional<IndexChecks> Op::index_checks(TensorSpan inputs) const {
  const auto is_index = [](const Tensor& input) {
    return input.defined() && (input.dtype() == DType::Int64 || input.dtype() == DType::Int32);
  };
  const bool has_any = std::any_of(inputs.begin(), inputs.end(), is_index) && kernel_use();
  return has_any ? std::nullopt : std::optional(IndexChecks());
}

bool has_kernel(const Backend& backend, const KernelUse& use, TensorSpan inputs,
                const ResultSpecs& results) {
  const Coverage coverage = backend.coverage(*use.type, results[0].dtype);
  if (coverage != Coverage::Some) return coverage == Coverage::All;
  SmallVector<TensorView, 8> views;
  for (const Tensor& input : inputs) {
    views.push_back(input.defined() ? TensorView(nullptr, input.dtype(), input.impl().layout)
                                    : TensorView());
  }
  for (const ResultSpec& result : results) views.emplace_back(nullptr, result.dtype, result.layout);
  const ViewSpan all = views;
  return backend.takes(use, all.first(inputs.size()), all.last(results.size()));
}

}  // namespace plait
