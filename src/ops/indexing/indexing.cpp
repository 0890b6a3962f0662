#include "plait/ops/indexing.h"

#include <algorithm>
#include <limits>
#include <utility>

#include "ops/attributes/flip.h"
#include "ops/creation/copy.h"
#include "ops/indexing/selection.h"
#include "ops/kernel_rule.h"
#include "ops/lowering/lowering.h"
#include "ops/transform_rules.h"
#include "plait/ops/creation.h"
#include "plait/ops/layout_views.h"
#include "plait/ops/pointwise.h"
#include "plait/ops/views.h"

namespace plait {
namespace {

// The ops here treat a 0-d tensor as a vector with one element.

Tensor in_shape(Tensor tensor, const Dims& shape) {
  return tensor.shape() == shape ? std::move(tensor) : tensor.view(shape);
}

/// A checked scatter that has yet to run.
struct Write {
  Selection selection;
  Tensor values;
  Combine combine;

  Tensor to_copy_of(const Tensor& input, MemoryFormat format = MemoryFormat::Contiguous) const {
    return in_shape(selection.scatter(atleast_1d(input), values, combine, format), input.shape());
  }
  Tensor reduced_with(const Tensor& input, ScatterReduction reduction, bool include_self) const {
    return in_shape(selection.reduce(atleast_1d(input), values, reduction, include_self),
                    input.shape());
  }
  const Tensor& to(const Tensor& input) const {
    selection.scatter_in_place(atleast_1d(input), values, combine);
    return input;
  }
};

Selection slices_along(IndexRules rules, const Tensor& input, int64_t dim, const Tensor& index) {
  dim = wrap_dim(rules.op, dim, input.dim());
  PLAIT_CHECK_AS(IndexError, index.dim() <= 1, "{}: expected a vector as index, but got shape {}",
                 rules.op, index.shape());
  const Dims table_shape = input.dim() == 0 ? Dims{1} : input.shape();
  return Selection::of_slices(rules, table_shape, {dim}, {atleast_1d(index)});
}

Write write_slices(std::string_view op, const Tensor& input, int64_t dim, const Tensor& index,
                   const Tensor& source, Combine combine) {
  Write write{slices_along({op}, input, dim, index), atleast_1d(source), combine};
  const Dims& expected = write.selection.map.shape;
  if (write.values.shape() == expected) return write;
  const std::string message =
      fmt::format("{}: expected a source of shape {}, but got {}", op, expected, source.shape());
  // PyTorch's index_copy blames the index if only the number of slices can be wrong.
  const bool miscounted = write.values.dim() != expected.rank() ||
                          write.values.size(write.selection.map.indexed[0]) != index.numel();
  if (combine == Combine::Overwrite && miscounted) throw IndexError(message);
  throw Error(message);
}

Write add_slices(std::string_view op, const Tensor& input, int64_t dim, const Tensor& index,
                 const Tensor& source, Scalar alpha) {
  Write write = write_slices(op, input, dim, index, source, Combine::Add);
  if (alpha.as<double>() == 1) return write;
  PLAIT_CHECK(is_differentiable(source.dtype()) || !alpha.is_floating_point(),
              "{}: expected an integer as alpha for {}, but got {}", op, source.dtype(), alpha);
  write.values = (write.values * alpha).to(source.dtype());
  return write;
}

Write fill_slices(std::string_view op, const Tensor& input, int64_t dim, const Tensor& index,
                  const Operand& value) {
  check_fill_value(op, value, input.dtype());
  return {slices_along({.op = op, .wraps = true}, input, dim, index),
          value.is_tensor() ? value.tensor().to(input.dtype()).to(input.device())
                            : full({}, value, input.options()),
          Combine::Overwrite};
}

Selection elements_along(std::string_view op, const Tensor& input, int64_t dim,
                         const Tensor& index) {
  dim = wrap_dim(op, dim, input.dim());
  const Dims table_shape = input.dim() == 0 ? Dims{1} : input.shape();
  Tensor positions = atleast_1d(index);
  if (positions.numel() == 0) {
    // PyTorch takes an empty index of any shape and dtype.
    positions = empty(Dims::filled(table_shape.size(), 0), {DType::Int64, index.device()});
  }
  PLAIT_CHECK(positions.dim() == table_shape.rank(),
              "{}: expected an index with the input's {} dimensions, but got shape {}", op,
              input.dim(), index.shape());
  for (int64_t d = 0; d < positions.dim(); ++d) {
    PLAIT_CHECK(
        d == dim || positions.shape()[d] <= table_shape[d],
        "{}: expected an index no larger than the input {} outside dimension {}, but got {}", op,
        input.shape(), dim, index.shape());
  }
  return Selection::of_elements({.op = op, .throws_index_error = false}, dim, positions);
}

Write write_elements(std::string_view op, const Tensor& input, int64_t dim, const Tensor& index,
                     const Operand& src, Combine combine) {
  Selection selection = elements_along(op, input, dim, index);
  if (!src.is_tensor()) {
    return {std::move(selection), full({}, src, input.options()), combine};
  }
  const Dims& shape = selection.map.shape;
  Tensor values = atleast_1d(src.tensor());
  if (index.numel() == 0) values = slice(values, 0, 0, 0).view(shape);
  PLAIT_CHECK(std::ranges::equal(shape, values.shape(), std::ranges::less_equal()),
              "{}: expected src at least as large as the index {} in each dimension, but got {}",
              op, index.shape(), src.tensor().shape());
  for (int64_t d = 0; d < shape.rank(); ++d) {
    if (values.shape()[d] != shape[d]) values = narrow(values, d, 0, shape[d]);
  }
  return {std::move(selection), std::move(values), combine};
}

class Flip final : public StructuredOp<Flip, FlipAttributes> {
 public:
  using StructuredOp::StructuredOp;

  ResultSpecs infer(TensorSpan inputs) const override {
    return {{layout_like(name(), inputs[0], MemoryFormat::Preserve), inputs[0].dtype(),
             Packing::LikeInputs}};
  }
  TensorList decompose(TensorSpan inputs) const override {
    Tensor result = inputs[0].clone();
    for (int64_t dim = 0; dim < result.dim(); ++dim) {
      if (!attributes.dims.contains(dim)) continue;
      const Tensor backwards =
          arange(result.size(dim) - 1, -1, -1, {DType::Int64, result.device()});
      result = slices_along({"flip"}, result, dim, backwards).gather(result, result.strides());
    }
    return {result};
  }
  TensorList lower(const OpCall& call) const override {
    // A 0-d tensor accepts dimension 0, which would become that of the parts.
    return lower_stored(call, call.inputs[0].dim() == 0 ? Flip() : *this);
  }
  Gradient gradient() const override { return Gradient::Defined; }
  TensorList backward(const BackwardContext& context) const override {
    return {apply_one(*this, {context.grad()})};
  }

  TensorList jvp(const Tangents& tangents) const override { return tangents.linear(*this); }
  TensorList vmap(const Batch& batch) const override {
    return batch.through(Flip({Batch::shifted(attributes.dims)}));
  }
};

const KernelRule kRule(+[](const FlipAttributes& flip, const Operands& given) {
  given.any(0);
  return Flip(flip);
});

}  // namespace

Tensor index_select(const Tensor& input, int64_t dim, const Tensor& index) {
  const Selection selection = slices_along({"index_select"}, input, dim, index);
  if (input.dim() != 0) return selection.gather(input);
  PLAIT_CHECK(index.numel() == 1, "index_select: expected one index for a 0-d input, but got {}",
              index.numel());
  return selection.gather(unsqueeze(input, 0)).view({});
}

Tensor index_add(const Tensor& input, int64_t dim, const Tensor& index, const Tensor& source,
                 Scalar alpha) {
  return add_slices("index_add", input, dim, index, source, alpha).to_copy_of(input);
}

const Tensor& index_add_(const Tensor& input, int64_t dim, const Tensor& index,
                         const Tensor& source, Scalar alpha) {
  return add_slices("index_add_", input, dim, index, source, alpha).to(input);
}

Tensor index_copy_uncast(const Tensor& input, int64_t dim, const Tensor& index,
                         const Tensor& source) {
  return write_slices("index_copy", input, dim, index, source, Combine::Overwrite)
      .to_copy_of(input);
}

const Tensor& index_copy_(const Tensor& input, int64_t dim, const Tensor& index,
                          const Tensor& source) {
  return write_slices("index_copy_", input, dim, index, source, Combine::Overwrite).to(input);
}

Tensor index_fill(const Tensor& input, int64_t dim, const Tensor& index, const Operand& value) {
  return fill_slices("index_fill", input, dim, index, value)
      .to_copy_of(input, MemoryFormat::Preserve);
}

const Tensor& index_fill_(const Tensor& input, int64_t dim, const Tensor& index,
                          const Operand& value) {
  return fill_slices("index_fill_", input, dim, index, value).to(input);
}

Tensor gather(const Tensor& input, int64_t dim, const Tensor& index) {
  return in_shape(elements_along("gather", input, dim, index).gather(atleast_1d(input)),
                  index.shape());
}

Tensor take_along_dim(const Tensor& input, const Tensor& indices, std::optional<int64_t> dim) {
  constexpr IndexRules kRules{.op = "take_along_dim", .wraps = true, .throws_index_error = false};
  if (!dim) return Selection::of_elements(kRules, 0, flatten(indices)).gather(flatten(input));
  PLAIT_CHECK(input.dim() == indices.dim(),
              "take_along_dim: expected indices with the input's {} dimensions, but got shape {}",
              input.dim(), indices.shape());
  const int64_t along = wrap_dim(kRules.op, *dim, input.dim());
  if (input.dim() == 0) return take_along_dim(input, indices).view({});
  Dims table_shape = input.shape();
  table_shape[along] = 1;
  const Dims shape = broadcast_shapes(kRules.op, table_shape, indices.shape());
  table_shape = shape;
  table_shape[along] = input.shape()[along];
  return Selection::of_elements(kRules, along, expand(indices, shape))
      .gather(expand(input, table_shape));
}

Tensor scatter(const Tensor& input, int64_t dim, const Tensor& index, const Operand& src) {
  return write_elements("scatter", input, dim, index, src, Combine::Overwrite).to_copy_of(input);
}

const Tensor& scatter_(const Tensor& input, int64_t dim, const Tensor& index, const Operand& src) {
  return write_elements("scatter_", input, dim, index, src, Combine::Overwrite).to(input);
}

Tensor scatter_add_uncast(const Tensor& input, int64_t dim, const Tensor& index,
                          const Operand& src) {
  return write_elements("scatter_add", input, dim, index, src, Combine::Add).to_copy_of(input);
}

const Tensor& scatter_add_(const Tensor& input, int64_t dim, const Tensor& index,
                           const Operand& src) {
  return write_elements("scatter_add_", input, dim, index, src, Combine::Add).to(input);
}

Tensor scatter_reduce(const Tensor& input, int64_t dim, const Tensor& index, const Tensor& src,
                      ScatterReduction reduce, bool include_self) {
  return write_elements("scatter_reduce", input, dim, index, src, Combine::Add)
      .reduced_with(input, reduce, include_self);
}

Tensor index_reduce(const Tensor& input, int64_t dim, const Tensor& index, const Tensor& source,
                    ScatterReduction reduce, bool include_self) {
  return write_slices("index_reduce", input, dim, index, source, Combine::Add)
      .reduced_with(input, reduce, include_self);
}

Tensor masked_select(const Tensor& input, const Tensor& mask) {
  PLAIT_CHECK(mask.dtype() == DType::Bool, "masked_select: expected a bool mask, but got {}",
              mask.dtype());
  const Dims shape = broadcast_shapes("masked_select", input.shape(), mask.shape());
  return index(expand(input, shape), {expand(mask, shape)});
}

Tensor flip(const Tensor& input, const Dims& dims) {
  return apply_one(Flip({DimSet("flip", dims, input.dim())}), {input});
}

Tensor one_hot(const Tensor& classes, int64_t num_classes) {
  PLAIT_CHECK(classes.dtype() == DType::Int64, "one_hot: expected int64 classes, but got {}",
              classes.dtype());
  if (num_classes == -1) {
    PLAIT_CHECK(classes.numel() != 0, "one_hot: expected num_classes, since there are no classes");
    // What is clamped here fails below, as a bad class or as an impossible size.
    constexpr int64_t kLimit = std::numeric_limits<int64_t>::max() - 1;
    num_classes = std::clamp<int64_t>(classes.amax().item<int64_t>(), 0, kLimit) + 1;
  }
  PLAIT_CHECK(num_classes > 0, "one_hot: expected a positive num_classes or -1, but got {}",
              num_classes);
  Dims shape = classes.shape();
  shape.push_back(num_classes);
  check_shape("one_hot", shape);
  return Selection::of_elements({.op = "one_hot", .throws_index_error = false}, classes.dim(),
                                unsqueeze(classes, -1))
      .scatter_into_zeros(shape, ones({}, classes.options()), Combine::Overwrite);
}

}  // namespace plait
