#include "plait/ops/layout_views.h"

#include <algorithm>
#include <utility>

#include "core/split.h"
#include "core/tracer.h"
#include "ops/shape/strided.h"
#include "ops/shape/view_op.h"
#include "plait/ops/creation.h"
#include "plait/ops/views.h"

namespace plait {
namespace {

class AsStrided final : public ViewOp<AsStrided> {
 public:
  static constexpr std::string_view kName = "as_strided";

  AsStrided(Layout input, Layout view) : input_(std::move(input)), view_(std::move(view)) {}

  Layout layout(const Layout& /*input*/) const { return view_; }
  Tensor inverse(const Tensor& grad, const Dims& /*input_shape*/) const {
    return as_strided_gradient(grad, view_, input_);
  }

 private:
  Layout input_;
  Layout view_;
};

class Unfold final : public ViewOp<Unfold> {
 public:
  static constexpr std::string_view kName = "unfold";

  Unfold(int64_t dim, int64_t size, int64_t step) : dim_(dim), size_(size), step_(step) {}

  Layout layout(const Layout& input) const {
    Layout result = input;
    result.shape[dim_] = (input.shape[dim_] - size_) / step_ + 1;
    // A longer step is never taken, and could overflow.
    result.strides[dim_] *= std::min(step_, input.shape[dim_] + 1);
    result.shape.push_back(size_);
    result.strides.push_back(input.strides[dim_]);
    return result;
  }
  /// Adds the gradient in parts that do not overlap: single windows, or one step of every window.
  Tensor inverse(const Tensor& grad, const Dims& input_shape) const {
    Tensor result = zeros(input_shape, grad.options());
    const bool by_window = grad.size(dim_) < ceil_div(size_, step_);
    const int64_t dim = by_window ? dim_ : grad.dim() - 1;
    const int64_t length = by_window ? 1 : std::min(step_, size_);
    for (int64_t start = 0; start < grad.size(dim); start += length) {
      slice(of(result), dim, start, start + length).add_(slice(grad, dim, start, start + length));
    }
    return result;
  }

 private:
  int64_t dim_;
  int64_t size_;
  int64_t step_;
};

/// The same bytes in elements `ratio` times as wide.
Layout widened(const Layout& layout, int64_t ratio, DType dtype) {
  Layout result = layout;
  const auto divide = [&](int64_t& value) {
    PLAIT_CHECK(value % ratio == 0,
                "view: expected a last size, other strides and an offset that are multiples of {} "
                "to view as {}, but got shape {}, strides {} and offset {}",
                ratio, dtype, layout.shape, layout.strides, layout.offset);
    value /= ratio;
  };
  divide(result.shape.back());
  divide(result.offset);
  std::for_each(result.strides.begin(), result.strides.end() - 1, divide);
  return result;
}

Layout narrowed(Layout layout, int64_t ratio) {
  layout.shape.back() *= ratio;
  layout.offset *= ratio;
  for (int64_t d = 0; d < layout.rank() - 1; ++d) layout.strides[d] *= ratio;
  return layout;
}

}  // namespace

Tensor as_strided(const Tensor& input, const Dims& shape, const Dims& strides,
                  std::optional<int64_t> storage_offset) {
  check_shape("as_strided", shape);
  PLAIT_CHECK(strides.size() == shape.size(),
              "as_strided: expected one stride for each size in {}, but got {}", shape, strides);
  const Layout layout{shape, strides, storage_offset.value_or(input.impl().layout.offset)};
  if (Tracer* tracer = active_tracer(); tracer != nullptr && storage_offset)
    tracer->depend_on_offsets();
  // Even an empty view stays below this, so that later views of it cannot overflow.
  constexpr int64_t kLimit = int64_t{1} << 59;
  int64_t reach = layout.offset;
  bool valid = reach >= 0 && reach < kLimit;
  for (size_t d = 0; d < shape.size() && valid; ++d) {
    const int64_t size = std::max<int64_t>(shape[d], 1);
    valid = strides[d] >= 0 && strides[d] < (kLimit - reach) / size;
    if (valid) reach += size * strides[d];
  }
  PLAIT_CHECK(valid,
              "as_strided: expected strides and an offset that are neither negative nor beyond any "
              "memory, but got {} and {}",
              strides, layout.offset);
  PLAIT_CHECK(
      layout.numel() == 0 || layout.offset + layout.extent() <= storage_elements(input),
      "as_strided: shape {}, strides {} and offset {} are out of bounds for a storage of {} "
      "elements",
      shape, strides, layout.offset, storage_elements(input));
  return AsStrided(input.impl().layout, layout).of(input);
}

Tensor unfold(const Tensor& input, int64_t dim, int64_t size, int64_t step) {
  dim = wrap_dim("unfold", dim, input.dim());
  const int64_t length = input.dim() == 0 ? 1 : input.shape()[dim];
  PLAIT_CHECK(size >= 0 && size <= length,
              "unfold: expected a size in [0, {}] for dimension {}, but got {}", length, dim, size);
  PLAIT_CHECK(step > 0, "unfold: expected a positive step, but got {}", step);
  if (input.dim() == 0) return narrow(unsqueeze(input, 0), 0, 0, size);
  return Unfold(dim, size, step).of(input);
}

Tensor view_as_dtype(const Tensor& input, DType dtype) {
  const int64_t from = itemsize(input.dtype());
  const int64_t to = itemsize(dtype);
  Layout layout = input.impl().layout;
  if (from != to) {
    if (is_split_tensor(input)) {
      throw SplitRefusal("view",
                         "cannot change the size of the elements of a tensor that is split "
                         "over ranks; use mesh.gather() first");
    }
    PLAIT_CHECK(
        input.dim() > 0 && input.stride(-1) == 1,
        "view: expected a last dimension of stride 1 to view {} as {}, but got shape {} and "
        "strides {}",
        input.dtype(), dtype, input.shape(), input.strides());
    layout = to > from ? widened(layout, to / from, dtype) : narrowed(layout, from / to);
    check_shape("view", layout.shape);
  }
  PLAIT_CHECK(to <= from || !input.impl().storage->is_borrowed() ||
                  reinterpret_cast<uintptr_t>(input.impl().storage->plain_buffer()) %
                          itemsize(real_dtype(dtype)) ==
                      0,
              "view: expected memory that is aligned to {} bytes to view as {}", to, dtype);
  Tensor result = alias(input, std::move(layout));
  result.impl().dtype = dtype;
  return result;
}

Tensor ravel(const Tensor& input) { return view(input.contiguous(), input.numel()); }

Tensor atleast_1d(const Tensor& input) { return input.dim() == 0 ? unsqueeze(input, 0) : input; }

Tensor atleast_2d(const Tensor& input) {
  return input.dim() < 2 ? unsqueeze(atleast_1d(input), 0) : input;
}

Tensor atleast_3d(const Tensor& input) {
  return input.dim() < 3 ? unsqueeze(atleast_2d(input), 2) : input;
}

std::vector<Tensor> broadcast_tensors(const std::vector<Tensor>& tensors) {
  Dims shape;
  for (const Tensor& tensor : tensors) {
    shape = broadcast_shapes("broadcast_tensors", shape, tensor.shape());
  }
  std::vector<Tensor> results = tensors;
  for (Tensor& tensor : results) {
    if (tensor.shape() != shape) tensor = expand(tensor, shape);
  }
  return results;
}

std::vector<Tensor> tensor_split(const Tensor& input, int64_t sections, int64_t dim) {
  constexpr int64_t kMaxSections = int64_t{1} << 26;
  PLAIT_CHECK(input.dim() > 0, "tensor_split: expected at least one dimension, but got none");
  PLAIT_CHECK(sections > 0 && sections <= kMaxSections,
              "tensor_split: expected 1 to {} sections, but got {}", kMaxSections, sections);
  const int64_t size = input.shape()[wrap_dim("tensor_split", dim, input.dim())];
  Dims sizes = Dims::filled(sections, size / sections);
  for (int64_t i = 0; i < size % sections; ++i) ++sizes[i];
  return split_with_sizes(input, sizes, dim);
}

std::vector<Tensor> tensor_split_at(const Tensor& input, const Dims& indices, int64_t dim) {
  PLAIT_CHECK(input.dim() > 0, "tensor_split: expected at least one dimension, but got none");
  dim = wrap_dim("tensor_split", dim, input.dim());
  std::vector<Tensor> pieces;
  int64_t start = 0;
  for (const int64_t end : indices)
    pieces.push_back(slice(input, dim, std::exchange(start, end), end));
  pieces.push_back(slice(input, dim, start));
  return pieces;
}

}  // namespace plait
