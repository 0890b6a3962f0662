#include "plait/nn/clip_grad.h"

#include "core/check.h"
#include "core/tracer.h"
#include "ops/value_checks.h"
#include "plait/grad_mode.h"
#include "plait/ops/creation.h"
#include "plait/ops/distance.h"
#include "plait/ops/join.h"
#include "plait/ops/pointwise.h"

namespace plait::nn {
namespace {

std::vector<Tensor> gradients_of(const std::vector<Tensor>& parameters) {
  std::vector<Tensor> gradients;
  for (const Tensor& parameter : parameters) {
    if (Tensor grad = parameter.grad(); grad.defined()) gradients.push_back(std::move(grad));
  }
  return gradients;
}

}  // namespace

Tensor get_total_norm(const std::vector<Tensor>& tensors, double norm_type,
                      bool error_if_nonfinite) {
  if (tensors.empty()) return zeros({});
  const NoGrad no_grad;
  std::vector<Tensor> norms;
  norms.reserve(tensors.size());
  for (const Tensor& tensor : tensors) {
    norms.push_back(vector_norm(tensor, norm_type).to(tensors[0].device()));
  }
  Tensor total = vector_norm(stack(norms), norm_type);
  if (error_if_nonfinite) {
    require(
        isfinite(total),
        {fmt::format(
            "clip_grad_norm_: the total norm of order {} is non-finite ({{}}), so the gradients "
            "cannot be clipped",
            norm_type)},
        {total});
  }
  return total;
}

void clip_grads_with_norm_(const std::vector<Tensor>& parameters, double max_norm,
                           const Tensor& total_norm) {
  constexpr double kEps = 1e-6;
  PLAIT_CHECK(total_norm.numel() == 1,
              "clip_grads_with_norm_: expected one total norm, but got shape {}",
              total_norm.shape());
  const NoGrad no_grad;
  const Tensor factor = clamp_max(max_norm / (total_norm.reshape({}) + kEps), 1);
  // On the CPU, looking at the factor costs nothing, and most steps need no clipping.
  if (factor.device().is_cpu() && !is_recording() && factor.item<double>() == 1) return;
  for (const Tensor& grad : gradients_of(parameters)) grad *= factor.to(grad.device());
}

Tensor clip_grad_norm_(const std::vector<Tensor>& parameters, double max_norm, double norm_type,
                       bool error_if_nonfinite) {
  Tensor total = get_total_norm(gradients_of(parameters), norm_type, error_if_nonfinite);
  clip_grads_with_norm_(parameters, max_norm, total);
  return total;
}

void clip_grad_value_(const std::vector<Tensor>& parameters, double clip_value) {
  const NoGrad no_grad;
  for (const Tensor& grad : gradients_of(parameters)) {
    grad.clamp_min_(-clip_value).clamp_max_(clip_value);
  }
}

}  // namespace plait::nn
