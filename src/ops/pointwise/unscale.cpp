#include "ops/attributes/unscale.h"

#include <algorithm>

#include "core/tensor_impl.h"
#include "plait/autocast.h"
#include "plait/grad_mode.h"
#include "plait/ops/creation.h"
#include "plait/ops/pointwise.h"
#include "plait/ops/reduction.h"

namespace plait {
namespace {

class Unscale final : public StructuredOp<Unscale, UnscaleAttributes> {
 public:
  using StructuredOp::StructuredOp;

  ResultSpecs infer(TensorSpan inputs) const override {
    return {ResultSpec::contiguous(inputs[0].shape(), inputs[0].dtype()),
            ResultSpec::contiguous({}, DType::Bool)};
  }
  bool can_overwrite(size_t /*input*/) const override { return true; }
  TensorList decompose(TensorSpan inputs) const override {
    return {inputs[0] * attributes.factor, logical_and(inputs[1], all(isfinite(inputs[0])))};
  }
};

}  // namespace

bool unscale_gradients(const std::vector<Tensor>& grads, double inverse_scale) {
  for (const Tensor& grad : grads) {
    PLAIT_CHECK(is_differentiable(grad.dtype()) && !grad.impl().layout.repeats_elements(),
                "unscale_: expected floating-point gradients with distinct elements, but got a {} "
                "tensor of shape {} and strides {}",
                grad.dtype(), grad.shape(), grad.strides());
  }
  const NoGrad no_grad;
  const Unscale op({static_cast<float>(inverse_scale)});
  // A flag for each device, which is read only at the end, since that waits for the device.
  std::vector<Tensor> flags;
  for (const Tensor& grad : grads) {
    if (grad.device().is_meta()) continue;
    auto finite = std::ranges::find(flags, grad.device(), &Tensor::device);
    if (finite == flags.end())
      finite = flags.insert(finite, full({}, true, {.device = grad.device()}));
    const TensorImpl& impl = grad.impl();
    if (impl.dtype == DType::Float32 && impl.layout.is_dense() && !impl.storage->is_packed()) {
      plait::apply(op, {grad, *finite}, {grad, *finite});
    } else {
      *finite = logical_and(*finite, all(isfinite(grad)));
      grad.mul_(inverse_scale);
    }
  }
  return std::ranges::all_of(flags, [](const Tensor& finite) { return finite.item<bool>(); });
}

}  // namespace plait
