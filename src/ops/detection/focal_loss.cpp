#include "ops/dtypes.h"
#include "ops/loss/reduce_losses.h"
#include "plait/ops/detection.h"
#include "plait/ops/pointwise.h"

namespace plait {

Tensor sigmoid_focal_loss(const Tensor& inputs, const Tensor& targets, double alpha, double gamma,
                          Reduction reduction) {
  constexpr std::string_view kOp = "sigmoid_focal_loss";
  PLAIT_CHECK_AS(ValueError, (alpha >= 0 && alpha <= 1) || alpha == -1,
                 "{}: expected an alpha from 0 to 1, or -1 for none, but got {}", kOp, alpha);
  PLAIT_CHECK_AS(ValueError, inputs.shape() == targets.shape(),
                 "{}: expected inputs and targets of one shape, but got {} and {}", kOp,
                 inputs.shape(), targets.shape());
  check_floating(kOp, inputs.dtype());
  check_floating(kOp, targets.dtype());
  const Tensor logits = widened(inputs);
  const Tensor truth = widened(targets);
  const Tensor wrong = truth + sigmoid(logits) * (1 - 2 * truth);
  Tensor losses = binary_cross_entropy_with_logits(logits, truth, {.reduction = Reduction::None}) *
                  pow(wrong, gamma);
  if (alpha >= 0) losses = losses * (truth * (2 * alpha - 1) + (1 - alpha));
  return reduce_losses(losses, reduction).to(promote_types(inputs.dtype(), targets.dtype()));
}

}  // namespace plait
