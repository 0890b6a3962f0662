#include "plait/ops/views.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "ops/shape/view_op.h"
#include "plait/ops/complex.h"
#include "plait/ops/creation.h"

namespace plait {
namespace {

/// Fills in a size of -1, and checks that the element count stays the same.
Dims complete_shape(std::string_view op, const Dims& shape, const Dims& from) {
  Dims result = shape;
  int64_t* open = std::find(result.begin(), result.end(), -1);
  const bool has_open = open != result.end();
  if (has_open) *open = 1;
  PLAIT_CHECK(std::all_of(result.begin(), result.end(), [](int64_t size) { return size >= 0; }),
              "{}: expected sizes of at least 0 and at most one -1, but got {}", op, shape);
  check_shape(op, result);
  const int64_t count = from.product();
  if (has_open) {
    PLAIT_CHECK(result.product() > 0, "{}: the -1 in shape {} could be any size", op, shape);
    *open = count / result.product();
  }
  PLAIT_CHECK(result.product() == count, "{}: shape {} is invalid for input of size {} (shape {})",
              op, shape, count, from);
  return result;
}

Dims identity_order(int64_t rank) {
  Dims order = Dims::filled(rank, 0);
  std::iota(order.begin(), order.end(), 0);
  return order;
}

void check_has_dims(std::string_view op, const Tensor& input) {
  PLAIT_CHECK_AS(IndexError, input.dim() > 0,
                 "{}: expected at least one dimension, but got a 0-d tensor", op);
}

class Reshape final : public ViewOp<Reshape> {
 public:
  static constexpr std::string_view kName = "view";

  explicit Reshape(Dims shape) : shape_(std::move(shape)) {}

  Layout layout(const Layout& input) const {
    std::optional<Layout> result = input.viewed_as(shape_);
    PLAIT_CHECK(result,
                "view: shape {} is not compatible with the input's shape {} and strides {}; use "
                "reshape(), which copies where it has to",
                shape_, input.shape, input.strides);
    return std::move(*result);
  }
  static Tensor inverse(const Tensor& grad, const Dims& input_shape) {
    return reshape(grad, input_shape);
  }

 private:
  Dims shape_;
};

// A dimension of size 1 never uses its stride, but the stride decides whether an image counts as
// channels-last, and so which views of later results exist. So each one is PyTorch's.

class Squeeze final : public ViewOp<Squeeze> {
 public:
  static constexpr std::string_view kName = "squeeze";

  explicit Squeeze(DimSet dims) : dims_(dims) {}

  Layout layout(const Layout& input) const {
    Layout result = input;
    for (int64_t d = input.rank(); d-- > 0;) {
      if (input.shape[d] == 1 && dims_.contains(d)) result = result.selected(d, 0);
    }
    return result;
  }
  static Tensor inverse(const Tensor& grad, const Dims& input_shape) {
    return reshape(grad, input_shape);
  }

 private:
  DimSet dims_;
};

/// The stride for a new dimension of size 1 in front of `dim`.
int64_t stride_before(const Layout& layout, int64_t dim) {
  return dim < layout.rank() ? layout.shape[dim] * layout.strides[dim] : 1;
}

class Unsqueeze final : public ViewOp<Unsqueeze> {
 public:
  static constexpr std::string_view kName = "unsqueeze";

  explicit Unsqueeze(int64_t dim) : dim_(dim) {}

  Layout layout(const Layout& input) const {
    Layout result = input;
    result.shape.insert(result.shape.begin() + dim_, 1);
    result.strides.insert(result.strides.begin() + dim_, stride_before(input, dim_));
    return result;
  }
  Tensor inverse(const Tensor& grad, const Dims& /*input_shape*/) const {
    return squeeze(grad, dim_);
  }

 private:
  int64_t dim_;
};

class Permute final : public ViewOp<Permute> {
 public:
  static constexpr std::string_view kName = "permute";

  explicit Permute(Dims order) : order_(std::move(order)) {}

  Layout layout(const Layout& input) const { return input.permuted(order_); }
  Tensor inverse(const Tensor& grad, const Dims& /*input_shape*/) const {
    Dims undo = order_;
    for (int64_t d = 0; d < order_.rank(); ++d) undo[order_[d]] = d;
    return Permute(std::move(undo)).of(grad);
  }

 private:
  Dims order_;
};

class Expand final : public ViewOp<Expand> {
 public:
  static constexpr std::string_view kName = "expand";

  explicit Expand(Dims shape) : shape_(std::move(shape)) {}

  Layout layout(const Layout& input) const {
    Layout result = input.broadcast_to(shape_);
    for (int64_t d = shape_.rank() - input.rank(); input.rank() > 0 && d-- > 0;) {
      if (shape_[d] == 1) result.strides[d] = stride_before(result, d + 1);
    }
    return result;
  }
  /// The engine sums over what was broadcast.
  static Tensor inverse(const Tensor& grad, const Dims& /*input_shape*/) { return grad; }

 private:
  Dims shape_;
};

/// The inverse of a view that picks some elements: zeros, with the gradient in their places.
template <typename View>
Tensor spread(const View& view, const BackwardContext& context) {
  const Tensor grad = context.grad();
  Tensor result = context.zeros_for(0, grad.options());
  view.of(result).copy_(grad);
  return result;
}

class Range final : public ViewOp<Range> {
 public:
  static constexpr std::string_view kName = "slice";

  Range(int64_t dim, int64_t start, int64_t length, int64_t step)
      : dim_(dim), start_(start), length_(length), step_(step) {}

  Layout layout(const Layout& input) const {
    Layout result = input.narrowed(dim_, start_, length_);
    // With one element the step is never taken, and could be large enough to overflow.
    constexpr int64_t kLongestUnusedStride = int64_t{1} << 31;
    int64_t& stride = result.strides[dim_];
    if (length_ > 1 || stride <= kLongestUnusedStride / step_) stride *= step_;
    return result;
  }
  Tensor inverse(const BackwardContext& context) const {
    return length_ == context.input_shape(0)[dim_] ? context.grad() : spread(*this, context);
  }

 private:
  int64_t dim_;
  int64_t start_;
  int64_t length_;
  int64_t step_;
};

class Select final : public ViewOp<Select> {
 public:
  static constexpr std::string_view kName = "select";

  Select(int64_t dim, int64_t index) : dim_(dim), index_(index) {}

  Layout layout(const Layout& input) const { return input.selected(dim_, index_); }
  Tensor inverse(const BackwardContext& context) const { return spread(*this, context); }

 private:
  int64_t dim_;
  int64_t index_;
};

}  // namespace

Tensor view(const Tensor& input, const Dims& shape) {
  return Reshape(complete_shape("view", shape, input.shape())).of(input);
}

Tensor unlinked_view(const Tensor& temporary, const Dims& shape) {
  Tensor result = Reshape(shape).of(temporary);
  result.impl().history.leave_base();
  const std::shared_ptr<Node>& origin = temporary.impl().history.edge.node;
  return origin ? credited_to(origin->op_name, std::move(result)) : result;
}

Tensor reshape(const Tensor& input, const Dims& shape) {
  Dims target = complete_shape("reshape", shape, input.shape());
  const Layout& layout = input.impl().layout;
  const bool viewable = layout.is_contiguous() || layout.viewed_as(target).has_value();
  return viewable ? Reshape(std::move(target)).of(input)
                  : unlinked_view(input.contiguous(), target);
}

Tensor flatten(const Tensor& input, int64_t start_dim, int64_t end_dim) {
  const int64_t first = wrap_dim("flatten", start_dim, input.dim());
  const int64_t last = wrap_dim("flatten", end_dim, input.dim());
  PLAIT_CHECK(first <= last, "flatten: expected start_dim not after end_dim, but got {} and {}",
              start_dim, end_dim);
  if (input.dim() == 0) return reshape(input, 1);
  if (first == last) return input;
  const int64_t* sizes = input.shape().begin();
  Dims shape(sizes, sizes + first);
  shape.push_back(Dims(sizes + first, sizes + last + 1).product());
  shape.append(sizes + last + 1, input.shape().end());
  return reshape(input, shape);
}

Tensor unflatten(const Tensor& input, int64_t dim, const Dims& sizes) {
  check_has_dims("unflatten", input);
  PLAIT_CHECK(!sizes.empty(), "unflatten: expected at least one size, but got none");
  const int64_t* position = input.shape().begin() + wrap_dim("unflatten", dim, input.dim());
  const Dims parts = complete_shape("unflatten", sizes, *position);
  Dims shape(input.shape().begin(), position);
  shape.append(parts.begin(), parts.end());
  shape.append(position + 1, input.shape().end());
  return view(input, shape);
}

Tensor permute(const Tensor& input, const Dims& dims) {
  PLAIT_CHECK(dims.rank() == input.dim(),
              "permute: expected {} dimensions for shape {}, but got {}", input.dim(),
              input.shape(), dims);
  DimSet("permute", dims, input.dim());  // NOLINT(bugprone-unused-raii): it checks for repeats
  Dims order = dims;
  for (int64_t& dim : order) dim = wrap_dim("permute", dim, input.dim());
  return Permute(std::move(order)).of(input);
}

Tensor transpose(const Tensor& input, int64_t dim0, int64_t dim1) {
  dim0 = wrap_dim("transpose", dim0, input.dim());
  dim1 = wrap_dim("transpose", dim1, input.dim());
  Dims order = identity_order(input.dim());
  if (dim0 != dim1) std::swap(order[dim0], order[dim1]);
  return Permute(std::move(order)).of(input);
}

Tensor t(const Tensor& input) {
  PLAIT_CHECK(input.dim() <= 2, "t: expected at most 2 dimensions, but got shape {}",
              input.shape());
  return transpose(input, 0, -1);
}

Tensor adjoint(const Tensor& input) {
  PLAIT_CHECK(input.dim() != 1, "adjoint: expected a matrix or a batch of them, but got shape {}",
              input.shape());
  return conj(input.dim() == 0 ? input : transpose(input, -2, -1));
}

Tensor movedim(const Tensor& input, const Dims& source, const Dims& destination) {
  PLAIT_CHECK(source.size() == destination.size(),
              "movedim: expected as many destinations as sources, but got {} and {}", destination,
              source);
  const int64_t rank = input.dim();
  const DimSet moved("movedim", source, rank);
  const DimSet taken("movedim", destination, rank);
  Dims order = Dims::filled(rank, 0);
  for (size_t i = 0; i < source.size() && rank > 0; ++i) {
    order[wrap_dim("movedim", destination[i], rank)] = wrap_dim("movedim", source[i], rank);
  }
  for (int64_t place = 0, dim = 0; place < rank; ++place) {
    if (taken.contains(place)) continue;
    while (moved.contains(dim)) ++dim;
    order[place] = dim++;
  }
  return Permute(std::move(order)).of(input);
}

Tensor expand(const Tensor& input, const Dims& shape) {
  Dims target = shape;
  const int64_t added = shape.rank() - input.dim();
  for (int64_t d = 0; added >= 0 && d < input.dim(); ++d) {
    if (target[added + d] == -1) target[added + d] = input.shape()[d];
  }
  PLAIT_CHECK(broadcasts_to(input.shape(), target),
              "expand: expected a shape that {} broadcasts to, but got {}", input.shape(), shape);
  check_shape("expand", target);
  return Expand(std::move(target)).of(input);
}

Tensor squeeze(const Tensor& input) { return Squeeze(DimSet::all()).of(input); }

Tensor squeeze(const Tensor& input, const Dims& dims) {
  return Squeeze(DimSet("squeeze", dims, input.dim())).of(input);
}

Tensor unsqueeze(const Tensor& input, int64_t dim) {
  return Unsqueeze(wrap_dim("unsqueeze", dim, input.dim() + 1)).of(input);
}

Tensor slice(const Tensor& input, int64_t dim, std::optional<int64_t> start,
             std::optional<int64_t> end, int64_t step) {
  check_has_dims("slice", input);
  dim = wrap_dim("slice", dim, input.dim());
  PLAIT_CHECK_AS(ValueError, step > 0, "slice: step must be greater than zero, but got {}", step);
  const int64_t size = input.shape()[dim];
  const auto clamped = [&](int64_t bound) {
    return std::clamp<int64_t>(bound < 0 ? bound + size : bound, 0, size);
  };
  const int64_t first = clamped(start.value_or(0));
  const int64_t stop = std::max(first, clamped(end.value_or(size)));
  return Range(dim, first, ceil_div(stop - first, step), step).of(input);
}

Tensor narrow(const Tensor& input, int64_t dim, int64_t start, int64_t length) {
  PLAIT_CHECK(input.dim() > 0, "narrow: expected at least one dimension, but got a 0-d tensor");
  dim = wrap_dim("narrow", dim, input.dim());
  const int64_t size = input.shape()[dim];
  PLAIT_CHECK_AS(IndexError, start >= -size && start <= size,
                 "narrow: expected a start in [{}, {}], but got {}", -size, size, start);
  if (start < 0) start += size;
  PLAIT_CHECK(length >= 0 && length <= size - start,
              "narrow: expected a length in [0, {}] from start {} in a dimension of size {}, but "
              "got {}",
              size - start, start, size, length);
  return Range(dim, start, length, 1).of(input);
}

Tensor select(const Tensor& input, int64_t dim, int64_t index) {
  check_has_dims("select", input);
  dim = wrap_dim("select", dim, input.dim());
  const int64_t size = input.shape()[dim];
  PLAIT_CHECK_AS(IndexError, index >= -size && index < size,
                 "select: index {} is out of bounds for dimension {} with size {}", index, dim,
                 size);
  return Select(dim, index < 0 ? index + size : index).of(input);
}

Tensor Tensor::view(const Dims& shape) const { return plait::view(*this, shape); }
Tensor Tensor::reshape(const Dims& shape) const { return plait::reshape(*this, shape); }
Tensor Tensor::flatten(int64_t start_dim, int64_t end_dim) const {
  return plait::flatten(*this, start_dim, end_dim);
}
Tensor Tensor::permute(const Dims& dims) const { return plait::permute(*this, dims); }
Tensor Tensor::transpose(int64_t dim0, int64_t dim1) const {
  return plait::transpose(*this, dim0, dim1);
}
Tensor Tensor::t() const { return plait::t(*this); }
Tensor Tensor::expand(const Dims& shape) const { return plait::expand(*this, shape); }
Tensor Tensor::squeeze() const { return plait::squeeze(*this); }
Tensor Tensor::squeeze(const Dims& dims) const { return plait::squeeze(*this, dims); }
Tensor Tensor::unsqueeze(int64_t dim) const { return plait::unsqueeze(*this, dim); }
Tensor Tensor::narrow(int64_t dim, int64_t start, int64_t length) const {
  return plait::narrow(*this, dim, start, length);
}
Tensor Tensor::select(int64_t dim, int64_t index) const { return plait::select(*this, dim, index); }

}  // namespace plait
