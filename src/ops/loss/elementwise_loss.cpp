#include "core/host.h"
#include "ops/loss/reduce_losses.h"
#include "ops/pointwise/pointwise.h"
#include "ops/value_checks.h"
#include "plait/ops/loss.h"
#include "plait/ops/pointwise.h"

namespace plait {
namespace {

Formula squared_error(const Variables& v) {
  const Expr error = v.in[0] - v.in[1];
  return {error * error, {2 * error * v.g, -2 * error * v.g}};
}

/// A parabola of the given steepness up to the knee, and its tangents beyond.
Formula bent_error(const Variables& v) {
  const Expr error = v.in[0] - v.in[1];
  const Expr& knee = v.in[2];
  const Expr& steepness = v.in[3];
  const Expr limited = min(max(error, -knee), knee);
  const Expr slope = steepness * limited;
  return {slope * fma(-0.5, limited, error), {v.g * slope, -v.g * slope}};
}

Formula binary_entropy(const Variables& v) {
  // PyTorch's limits, which keep the loss and its gradient finite at 0 and 1.
  constexpr double kLeastLogarithm = -100;
  constexpr double kLeastDivisor = 1e-12F;
  const Expr& probability = v.in[0];
  const Expr& target = v.in[1];
  const Expr log_yes = max(log(probability), kLeastLogarithm);
  const Expr log_no = max(log1p(-probability), kLeastLogarithm);
  return {(target - 1) * log_no - target * log_yes,
          {v.g * (probability - target) / max((1 - probability) * probability, kLeastDivisor),
           v.g * (log_no - log_yes)}};
}

Formula binary_entropy_of_logits(const Variables& v) {
  const Expr& logit = v.in[0];
  const Expr& target = v.in[1];
  const Expr& pos_weight = v.in[2];
  // Not abs and max, whose derivatives at 0 would make the second derivative wrong there.
  const Expr is_positive = logit >= 0;
  const Expr odds = exp(where(is_positive, -logit, logit));
  const Expr loss_of_yes = where(is_positive, 0, -logit) + log1p(odds);
  const Expr loss_of_no = where(is_positive, logit, 0) + log1p(odds);
  const Expr yes = where(is_positive, 1, odds) / (1 + odds);
  const Expr no = where(is_positive, odds, 1) / (1 + odds);
  return {pos_weight * target * loss_of_yes + (1 - target) * loss_of_no,
          {v.g * ((1 - target) * yes - pos_weight * target * no),
           v.g * (pos_weight * loss_of_yes - loss_of_no), v.g * target * loss_of_yes}};
}

void check_regression(std::string_view op, const Tensor& input, const Tensor& target,
                      const Tensor& weight) {
  if (target.shape() != input.shape()) {
    host().warn(
        fmt::format("{}: the target's shape {} differs from the input's {}, so they are broadcast, "
                    "which is rarely meant",
                    op, target.shape(), input.shape()));
  }
  PLAIT_CHECK_AS(ValueError, !weight.defined() || weight.shape() == input.shape(),
                 "{}: expected a weight of the input's shape {}, but got {}", op, input.shape(),
                 weight.shape());
}

Tensor reduce_regression(const Tensor& losses, const LossOptions& options) {
  if (!options.weight.defined()) return reduce_losses(losses, options.reduction);
  const Tensor weighted = losses * options.weight;
  if (options.reduction == Reduction::Mean) return weighted.sum() / options.weight.sum();
  return reduce_losses(weighted, options.reduction);
}

void check_broadcasts(std::string_view op, std::string_view name, const Tensor& factor,
                      const Tensor& input) {
  PLAIT_CHECK(!factor.defined() || broadcasts_to(factor.shape(), input.shape()),
              "{}: expected a {} that broadcasts to the input's shape {}, but got {}", op, name,
              input.shape(), factor.shape());
}

void check_binary(std::string_view op, const Tensor& input, const Tensor& target,
                  const Tensor& weight) {
  PLAIT_CHECK_AS(ValueError, target.shape() == input.shape(),
                 "{}: expected a target of the input's shape {}, but got {}", op, input.shape(),
                 target.shape());
  PLAIT_CHECK(input.is_floating_point() && target.is_floating_point(),
              "{}: expected a floating-point input and target, but got {} and {}", op,
              input.dtype(), target.dtype());
  check_broadcasts(op, "weight", weight, input);
}

void check_probabilities(std::string_view name, const Tensor& values) {
  require_within(
      values,
      fmt::format("binary_cross_entropy: expected all elements of {} between 0 and 1, but got {{}}",
                  name),
      0, 1);
}

Tensor reduce_binary(const Tensor& losses, const Tensor& weight, Reduction reduction) {
  return reduce_losses(weight.defined() ? (losses * weight).to(losses.dtype()) : losses, reduction);
}

}  // namespace

Tensor mse_loss_uncast(const Tensor& input, const Tensor& target, const LossOptions& options) {
  static const Pointwise kLoss("mse_loss", Rule::Floating, 2, squared_error);
  check_regression(kLoss.name(), input, target, options.weight);
  return reduce_regression(kLoss({input, target}), options);
}

Tensor l1_loss_uncast(const Tensor& input, const Tensor& target, const LossOptions& options) {
  check_regression("l1_loss", input, target, options.weight);
  return reduce_regression(abs(input - target), options);
}

Tensor smooth_l1_loss_uncast(const Tensor& input, const Tensor& target, double beta,
                             Reduction reduction) {
  static const Pointwise kLoss("smooth_l1_loss", Rule::Floating, 4, bent_error);
  PLAIT_CHECK(beta >= 0, "smooth_l1_loss: expected a non-negative beta, but got {}", beta);
  check_regression(kLoss.name(), input, target, {});
  return reduce_losses(beta == 0 ? abs(input - target) : kLoss({input, target, beta, 1 / beta}),
                       reduction);
}

Tensor huber_loss_uncast(const Tensor& input, const Tensor& target, double delta,
                         const LossOptions& options) {
  static const Pointwise kLoss("huber_loss", Rule::Floating, 4, bent_error);
  PLAIT_CHECK(delta > 0, "huber_loss: expected a positive delta, but got {}", delta);
  check_regression(kLoss.name(), input, target, options.weight);
  const Tensor losses = kLoss({input, target, delta, 1});
  return reduce_losses(options.weight.defined() ? losses * options.weight : losses,
                       options.reduction);
}

Tensor binary_cross_entropy_uncast(const Tensor& input, const Tensor& target,
                                   const LossOptions& options) {
  static const Pointwise kLoss("binary_cross_entropy", Rule::Floating, 2, binary_entropy);
  check_binary(kLoss.name(), input, target, options.weight);
  check_probabilities("input", input);
  check_probabilities("target", target);
  return reduce_binary(kLoss({input, target}), options.weight, options.reduction);
}

Tensor binary_cross_entropy_with_logits_uncast(const Tensor& input, const Tensor& target,
                                               const BinaryCrossEntropyWithLogitsOptions& options) {
  static const Pointwise kLoss("binary_cross_entropy_with_logits", Rule::Floating, 3,
                               binary_entropy_of_logits);
  check_binary(kLoss.name(), input, target, options.weight);
  check_broadcasts(kLoss.name(), "pos_weight", options.pos_weight, input);
  const Operand pos_weight =
      options.pos_weight.defined() ? Operand(options.pos_weight) : Operand(1);
  const Tensor losses = kLoss({input, target, pos_weight}).to(result_type(input, target));
  return reduce_binary(losses, options.weight, options.reduction);
}

}  // namespace plait
