#include "plait/ops/softmax.h"

#include "core/dispatch.h"
#include "core/op.h"
#include "ops/attributes/softmax.h"
#include "ops/kernel_rule.h"
#include "ops/transform_rules.h"
#include "plait/ops/pointwise.h"

namespace plait {
namespace {

class SoftmaxBackward : public StructuredOp<SoftmaxBackward, SoftmaxBackwardAttributes> {
 public:
  using StructuredOp::StructuredOp;

  ResultSpecs infer(TensorSpan inputs) const override {
    return {ResultSpec::contiguous(inputs[1].shape(), inputs[1].dtype(), Packing::LikeInputs)};
  }
  TensorList decompose(TensorSpan inputs) const override {
    const auto [dim, logarithm] = attributes.forward;
    const DType dtype = inputs[1].dtype();
    const Tensor grad = inputs[0].to(compute_dtype(dtype));
    const Tensor output = inputs[1].to(compute_dtype(dtype));
    if (logarithm) return {(grad - exp(output) * grad.sum(dim, true)).to(dtype)};
    return {(output * (grad - (grad * output).sum(dim, true))).to(dtype)};
  }
  Gradient gradient() const override { return Gradient::Decomposed; }

  TensorList vmap(const Batch& batch) const override {
    SoftmaxBackward all = *this;
    ++all.attributes.forward.dim;
    return batch.through(all);
  }
};

class Softmax : public StructuredOp<Softmax, SoftmaxAttributes> {
 public:
  using StructuredOp::StructuredOp;

  std::string_view name() const override {
    return attributes.logarithm ? "log_softmax" : "softmax";
  }
  ResultSpecs infer(TensorSpan inputs) const override {
    const Tensor& input = inputs[0];
    PLAIT_CHECK_AS(NotImplementedError, input.is_floating_point(),
                   "{}: expected a floating-point input, but got {}", name(), input.dtype());
    return {ResultSpec::contiguous(input.shape(), input.dtype(), Packing::LikeInputs)};
  }
  TensorList decompose(TensorSpan inputs) const override {
    if (inputs[0].numel() == 0) return {inputs[0].clone()};
    const Tensor input = inputs[0].to(compute_dtype(inputs[0].dtype()));
    const Tensor shifted = input - input.amax(attributes.dim, true);
    const Tensor powers = exp(shifted);
    const Tensor total = powers.sum(attributes.dim, true);
    return {(attributes.logarithm ? shifted - log(total) : powers / total).to(inputs[0].dtype())};
  }
  Gradient gradient() const override { return Gradient::Defined; }
  void save(SaveRequest& request) const override { request.save_output(0); }
  TensorList backward(const BackwardContext& context) const override {
    return {apply_one(SoftmaxBackward({attributes}), {context.grad(), context.output()})};
  }

  TensorList jvp(const Tangents& tangents) const override {
    const Tensor& tangent = tangents.of(0);
    // The Jacobian of softmax is symmetric.
    if (!attributes.logarithm)
      return plait::apply(SoftmaxBackward({attributes}), {tangent, tangents.output()});
    return {tangent - (exp(tangents.output()) * tangent).sum(attributes.dim, true)};
  }
  TensorList vmap(const Batch& batch) const override {
    Softmax all = *this;
    ++all.attributes.dim;
    return batch.through(all);
  }
};

Tensor apply_softmax(const Softmax& op, const Tensor& input, std::optional<DType> dtype) {
  const Tensor cast = dtype ? input.to(*dtype) : input;
  return cast.dim() == 0 ? apply_one(op, {cast.unsqueeze(0)}).squeeze(0) : apply_one(op, {cast});
}

const KernelRule kForward(+[](const SoftmaxAttributes& softmax, const Operands& given) {
  given.length(0, softmax.dim);
  return Softmax(softmax);
});

const KernelRule kBackward(+[](const SoftmaxBackwardAttributes& backward, const Operands& given) {
  given.length(1, backward.forward.dim);
  given.shaped(0, given.floats(1).shape());
  return SoftmaxBackward(backward);
});

}  // namespace

Tensor softmax_uncast(const Tensor& input, int64_t dim, std::optional<DType> dtype) {
  return apply_softmax(Softmax({.dim = wrap_dim("softmax", dim, input.dim())}), input, dtype);
}

Tensor log_softmax_uncast(const Tensor& input, int64_t dim, std::optional<DType> dtype) {
  const Softmax op({.dim = wrap_dim("log_softmax", dim, input.dim()), .logarithm = true});
  return apply_softmax(op, input, dtype);
}

Tensor softmin(const Tensor& input, int64_t dim, std::optional<DType> dtype) {
  return softmax(-input, dim, dtype);
}

}  // namespace plait
