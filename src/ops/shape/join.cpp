// Joining and splitting, each of which is the other's gradient.

#include "plait/ops/join.h"

#include <algorithm>
#include <utility>

#include "core/op.h"
#include "core/tensor_impl.h"
#include "ops/attributes/join.h"
#include "ops/kernel_rule.h"
#include "ops/lowering/lowering.h"
#include "ops/transform_rules.h"
#include "plait/ops/creation.h"
#include "plait/ops/views.h"

namespace plait {
namespace {

/// More pieces than this are a mistake, and would exhaust the memory before any error.
constexpr int64_t kMaxPieces = int64_t{1} << 26;

class Cat final : public StructuredOp<Cat, CatAttributes> {
 public:
  Cat(int64_t dim, size_t count) : StructuredOp({dim}), count_(count) {}

  ResultSpecs infer(TensorSpan inputs) const override {
    Dims shape = inputs[0].shape();
    DType dtype = inputs[0].dtype();
    int64_t total = 0;
    for (size_t i = 0; i < inputs.size(); ++i) {
      const Dims& other = inputs[i].shape();
      if (other.size() == shape.size()) shape[attributes.dim] = other[attributes.dim];
      PLAIT_CHECK(other == shape,
                  "cat: expected shapes that match except in dimension {}, but got {} for tensor 0 "
                  "and {} for tensor {}",
                  attributes.dim, inputs[0].shape(), other, i);
      PLAIT_CHECK(!__builtin_add_overflow(total, other[attributes.dim], &total),
                  "cat: the result is too large");
      dtype = promote_types(dtype, inputs[i].dtype());
    }
    shape[attributes.dim] = total;
    // As in PyTorch, the result has channels-last strides only if every input has.
    ResultSpec spec;
    for (const Tensor& input : inputs) {
      spec = ResultSpec::image_like(input, shape, dtype, Packing::LikeInputs);
      if (spec.layout.is_contiguous()) break;
    }
    return {spec};
  }

  TensorList decompose(TensorSpan inputs) const override {
    const ResultSpec spec = infer(inputs)[0];
    const Tensor result =
        empty(spec.layout.shape, {.dtype = spec.dtype, .device = inputs[0].device()});
    int64_t start = 0;
    for (const Tensor& input : inputs) {
      const int64_t length = input.shape()[attributes.dim];
      result.narrow(attributes.dim, start, length).copy_(input);
      start += length;
    }
    return {result};
  }

  TensorList lower(const OpCall& call) const override {
    TensorList inputs;
    for (const Tensor& input : call.inputs) inputs.push_back(input.to(call.results[0].dtype));
    return lower_stored({*this, inputs, call.destinations, call.results, call.backend}, *this);
  }

  Gradient gradient() const override { return Gradient::Defined; }
  TensorList backward(const BackwardContext& context) const override {
    Dims sizes;
    for (size_t i = 0; i < count_; ++i) sizes.push_back(context.input_shape(i)[attributes.dim]);
    const std::vector<Tensor> pieces = split_with_sizes(context.grad(), sizes, attributes.dim);
    return {pieces.begin(), pieces.end()};
  }

  TensorList jvp(const Tangents& tangents) const override {
    const Tensor zero = zeros({}, tangents.output().options());
    TensorList parts;
    for (size_t i = 0; i < count_; ++i) {
      parts.push_back(tangents.of(i).defined() ? tangents.of(i)
                                               : zero.expand(tangents.input_shape(i)));
    }
    return plait::apply(*this, parts);
  }
  TensorList vmap(const Batch& batch) const override {
    Cat all = *this;
    ++all.attributes.dim;
    return batch.through(all);
  }

 private:
  size_t count_;
};

/// One op for all pieces, so that their gradients are joined once and not each padded with zeros.
class Split final : public Cloneable<Split> {
 public:
  Split(int64_t dim, Dims sizes, bool drops_dim)
      : dim_(dim), sizes_(std::move(sizes)), drops_dim_(drops_dim) {}

  std::string_view name() const override { return drops_dim_ ? "unbind" : "split"; }
  bool is_view() const override { return true; }

  ResultSpecs infer(TensorSpan inputs) const override {
    const Layout& layout = inputs[0].impl().layout;
    ResultSpecs specs;
    int64_t start = 0;
    for (const int64_t size : sizes_) {
      specs.push_back(
          {drops_dim_ ? layout.selected(dim_, start) : layout.narrowed(dim_, start, size),
           inputs[0].dtype()});
      start += size;
    }
    return specs;
  }

  Gradient gradient() const override { return Gradient::Defined; }
  TensorList backward(const BackwardContext& context) const override {
    std::vector<Tensor> grads;
    for (size_t i = 0; i < sizes_.size(); ++i) grads.push_back(context.grad(i));
    return {drops_dim_ ? stack(grads, dim_) : cat(grads, dim_)};
  }

  std::vector<Tensor> of(const Tensor& input) const {
    const TensorList pieces = plait::apply(*this, {input});
    return {pieces.begin(), pieces.end()};
  }

 private:
  int64_t dim_;
  Dims sizes_;
  bool drops_dim_;
};

int64_t split_dim(std::string_view op, const Tensor& input, int64_t dim) {
  PLAIT_CHECK(input.dim() > 0, "{}: expected at least one dimension, but got a 0-d tensor", op);
  return wrap_dim(op, dim, input.dim());
}

Dims equal_pieces(std::string_view op, int64_t count, int64_t size) {
  PLAIT_CHECK(count <= kMaxPieces, "{}: expected at most {} pieces, but got {}", op, kMaxPieces,
              count);
  return Dims::filled(count, size);
}

const KernelRule kRule(+[](const CatAttributes& cat, const Operands& given) {
  given.any(0);
  for (size_t i = 0; i < given.inputs().size(); ++i) given.length(i, cat.dim);
  return Cat(cat.dim, given.inputs().size());
});

}  // namespace

Tensor cat(const std::vector<Tensor>& tensors, int64_t dim) {
  PLAIT_CHECK_AS(ValueError, !tensors.empty(), "cat: expected at least one tensor, but got none");
  // As in PyTorch, a tensor of shape [0] joins anything, so that a loop can start from one.
  const auto is_placeholder = [](const Tensor& tensor) { return tensor.shape() == Dims{0}; };
  const auto model = std::find_if_not(tensors.begin(), tensors.end(), is_placeholder);
  if (model == tensors.end()) return plait::apply(Cat(0, tensors.size()), tensors)[0];
  dim = split_dim("cat", *model, dim);
  Dims nothing = model->shape();
  nothing[dim] = 0;
  TensorList inputs;
  for (const Tensor& tensor : tensors) {
    inputs.push_back(is_placeholder(tensor) ? view(tensor, nothing) : tensor);
  }
  return plait::apply(Cat(dim, inputs.size()), inputs)[0];
}

Tensor stack(const std::vector<Tensor>& tensors, int64_t dim) {
  PLAIT_CHECK(!tensors.empty(), "stack: expected at least one tensor, but got none");
  dim = wrap_dim("stack", dim, tensors[0].dim() + 1);
  std::vector<Tensor> slices;
  slices.reserve(tensors.size());
  for (const Tensor& tensor : tensors) {
    PLAIT_CHECK(tensor.shape() == tensors[0].shape(),
                "stack: expected each tensor to be equal size, but got {} at entry 0 and {} at "
                "entry {}",
                tensors[0].shape(), tensor.shape(), slices.size());
    slices.push_back(unsqueeze(tensor, dim));
  }
  return cat(slices, dim);
}

std::vector<Tensor> split(const Tensor& input, int64_t size, int64_t dim) {
  dim = split_dim("split", input, dim);
  const int64_t total = input.shape()[dim];
  PLAIT_CHECK(size > 0 || (size == 0 && total == 0),
              "split: expected a positive size for a dimension of size {}, but got {}", total,
              size);
  Dims sizes = equal_pieces("split", total == 0 ? 1 : ceil_div(total, size), size);
  sizes.back() = total - size * (sizes.rank() - 1);
  return Split(dim, std::move(sizes), false).of(input);
}

std::vector<Tensor> split_with_sizes(const Tensor& input, const Dims& sizes, int64_t dim) {
  dim = split_dim("split", input, dim);
  int64_t left = input.shape()[dim];
  for (const int64_t size : sizes) left = size < 0 || left < 0 ? -1 : left - size;
  PLAIT_CHECK(left == 0, "split: expected sizes of at least 0 that sum to {}, but got {}",
              input.shape()[dim], sizes);
  return Split(dim, sizes, false).of(input);
}

std::vector<Tensor> chunk(const Tensor& input, int64_t chunks, int64_t dim) {
  dim = split_dim("chunk", input, dim);
  PLAIT_CHECK(chunks > 0, "chunk: expected a positive number of chunks, but got {}", chunks);
  const int64_t total = input.shape()[dim];
  if (total == 0) return Split(dim, equal_pieces("chunk", chunks, 0), false).of(input);
  return split(input, ceil_div(total, chunks), dim);
}

std::vector<Tensor> unbind(const Tensor& input, int64_t dim) {
  PLAIT_CHECK_AS(IndexError, input.dim() > 0,
                 "unbind: expected at least one dimension, but got a 0-d tensor");
  dim = wrap_dim("unbind", dim, input.dim());
  return Split(dim, equal_pieces("unbind", input.shape()[dim], 1), true).of(input);
}

}  // namespace plait
