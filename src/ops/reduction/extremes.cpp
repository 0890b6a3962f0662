// Largest and smallest values together with their positions.

#include "core/op.h"
#include "ops/attributes/reduction.h"
#include "ops/kernel_rule.h"
#include "ops/reduction/reduced_dims.h"
#include "ops/transform_rules.h"
#include "plait/ops/creation.h"
#include "plait/ops/pointwise.h"
#include "plait/ops/reduction.h"
#include "plait/ops/views.h"

namespace plait {
namespace {

/// 0, 1, 2... along `dim`, to broadcast against `shape`.
Tensor positions(const Dims& shape, int64_t dim, Device device) {
  Dims line = Dims::filled(shape.size(), 1);
  line[dim] = shape[dim];
  return view(arange(shape[dim], {.device = device}), line);
}

class Extreme final : public StructuredOp<Extreme, ExtremeAttributes> {
 public:
  using StructuredOp::StructuredOp;

  std::string_view name() const override { return attributes.largest ? "max" : "min"; }

  ResultSpecs infer(TensorSpan inputs) const override {
    Dims shape = inputs[0].shape();
    shape[attributes.dim] = 1;
    return {ResultSpec::contiguous(shape, inputs[0].dtype()),
            ResultSpec::contiguous(shape, DType::Int64)};
  }

  TensorList decompose(TensorSpan inputs) const override {
    const Tensor& x = inputs[0];
    const int64_t dim = attributes.dim;
    const Tensor values =
        attributes.largest ? amax(x.detach(), dim, true) : amin(x.detach(), dim, true);
    const Tensor places = positions(x.shape(), dim, x.device());
    const Tensor first = amin(where((x == values) | isnan(x), places, x.size(dim)), dim, true);
    return {sum(masked_fill(x, places != first, 0), dim, true, x.dtype()), first};
  }

  Gradient gradient() const override { return Gradient::Defined; }
  void save(SaveRequest& request) const override { request.save_output(1); }
  TensorList backward(const BackwardContext& context) const override {
    const Tensor grad = context.grad(0);
    const Tensor places = positions(context.input_shape(0), attributes.dim, grad.device());
    return {where(places == context.output(1), grad, 0)};
  }

  TensorList jvp(const Tangents& tangents) const override {
    return tangents.selected(attributes.dim);
  }
  TensorList vmap(const Batch& batch) const override {
    Extreme all = *this;
    ++all.attributes.dim;
    return batch.through(all);
  }
};

ValuesAndIndices extreme(std::string_view op, const Tensor& input, int64_t dim, bool keepdim,
                         bool largest) {
  const DimSet dims(op, dim, input.dim());
  if (input.dim() == 0) return extreme(op, view(input, 1), 0, false, largest);
  check_not_empty(op, input, dims, false);
  const TensorList results =
      plait::apply(Extreme({wrap_dim(op, dim, input.dim()), largest}), {input});
  return {drop_reduced(results[0], dims, keepdim), drop_reduced(results[1], dims, keepdim)};
}

Tensor position(std::string_view op, const Tensor& input, std::optional<int64_t> dim, bool keepdim,
                bool largest) {
  if (dim) return extreme(op, input.detach(), *dim, keepdim, largest).indices;
  const Tensor flat = extreme(op, flatten(input.detach()), 0, false, largest).indices;
  return keepdim ? view(flat, Dims::filled(input.dim(), 1)) : flat;
}

const KernelRule kRule(+[](const ExtremeAttributes& extreme, const Operands& given) {
  given.expect(given.length(0, extreme.dim) > 0, "values to choose from");
  return Extreme(extreme);
});

}  // namespace

ValuesAndIndices max(const Tensor& input, int64_t dim, bool keepdim) {
  return extreme("max", input, dim, keepdim, true);
}

ValuesAndIndices min(const Tensor& input, int64_t dim, bool keepdim) {
  return extreme("min", input, dim, keepdim, false);
}

Tensor argmax(const Tensor& input, std::optional<int64_t> dim, bool keepdim) {
  return position("argmax", input, dim, keepdim, true);
}

Tensor argmin(const Tensor& input, std::optional<int64_t> dim, bool keepdim) {
  return position("argmin", input, dim, keepdim, false);
}

Tensor Tensor::argmax(std::optional<int64_t> dim, bool keepdim) const {
  return plait::argmax(*this, dim, keepdim);
}

Tensor Tensor::argmin(std::optional<int64_t> dim, bool keepdim) const {
  return plait::argmin(*this, dim, keepdim);
}

}  // namespace plait
