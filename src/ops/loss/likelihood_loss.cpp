#include "plait/ops/likelihood_loss.h"

#include <cmath>
#include <numbers>

#include "core/dispatch.h"
#include "ops/loss/reduce_losses.h"
#include "ops/pointwise/pointwise.h"
#include "ops/value_checks.h"
#include "plait/ops/creation.h"
#include "plait/ops/pointwise.h"
#include "plait/ops/reduction.h"

namespace plait {
namespace {

constexpr double kTwoPi = 2 * std::numbers::pi;

Formula divergence(const Variables& v) {
  const Expr& target = v.in[1];
  return {where(target == 0, 0, target * log(target)) - target * v.in[0],
          {-v.g * target, v.g * (log(target) + 1 - v.in[0])}};
}

Formula divergence_of_logarithms(const Variables& v) {
  const Expr target = exp(v.in[1]);
  const Expr gap = v.in[1] - v.in[0];
  return {target * gap, {-v.g * target, v.g * target * (gap + 1)}};
}

Formula poisson_of_logarithm(const Variables& v) {
  const Expr rate = exp(v.in[0]);
  return {rate - v.in[1] * v.in[0], {v.g * (rate - v.in[1]), -v.g * v.in[0]}};
}

Formula poisson_of_rate(const Variables& v) {
  const Expr padded = v.in[0] + v.in[2];
  return {v.in[0] - v.in[1] * log(padded), {v.g * (1 - v.in[1] / padded), -v.g * log(padded)}};
}

/// Adds the approximation of log(target!) to a loss.
Formula with_stirling(const Variables& v) {
  const Expr counts = v.in[1] > 1;
  const Expr n = where(counts, v.in[1], 1);
  return {v.in[0] + where(counts, n * log(n) - n + 0.5 * log(kTwoPi * n), 0),
          {v.g, where(counts, v.g * (log(n) + 0.5 / n), 0)}};
}

Formula gaussian(const Variables& v) {
  const Expr error = v.in[0] - v.in[1];
  const Expr variance = max(v.in[2], v.in[3]);
  const Expr scaled = error / variance;
  return {0.5 * (log(variance) + error * scaled) + v.in[4],
          {v.g * scaled, -v.g * scaled, 0.5 * v.g * (1 / variance - scaled * scaled)}};
}

/// `var` in a shape that broadcasts to the input's.
Tensor aligned_variance(const Tensor& input, const Tensor& var) {
  const Dims& shape = input.shape();
  if (!shape.empty() && var.shape() == Dims(shape.begin(), shape.end() - 1)) {
    return var.unsqueeze(-1);
  }
  PLAIT_CHECK_AS(ValueError, var.dim() == input.dim() && broadcasts_to(var.shape(), shape),
                 "gaussian_nll_loss: expected var of the input's shape {}, with sizes of 1 or "
                 "without the last, but got {}",
                 shape, var.shape());
  return var;
}

}  // namespace

Tensor kl_div_uncast(const Tensor& input, const Tensor& target, const KlDivOptions& options) {
  static const Pointwise kPlain("kl_div", Rule::Floating, 2, divergence);
  static const Pointwise kLogarithms("kl_div", Rule::Floating, 2, divergence_of_logarithms);
  PLAIT_CHECK(input.is_floating_point() && target.is_floating_point(),
              "kl_div: expected a floating-point input and target, but got {} and {}",
              input.dtype(), target.dtype());
  PLAIT_CHECK_AS(ValueError, !options.batch_mean || options.reduction == Reduction::Mean,
                 "kl_div: expected Reduction::Mean with batch_mean, but got another reduction");
  const Tensor losses = (options.log_target ? kLogarithms : kPlain)({input, target});
  if (!options.batch_mean) return reduce_losses(losses, options.reduction);
  const Tensor total = sum(losses, {}, false, compute_dtype(losses.dtype()));
  return (total / (input.dim() == 0 ? 1 : input.size(0))).to(losses.dtype());
}

Tensor poisson_nll_loss_uncast(const Tensor& input, const Tensor& target,
                               const PoissonNllOptions& options) {
  static const Pointwise kOfLogarithm("poisson_nll_loss", Rule::ToFloat, 2, poisson_of_logarithm);
  static const Pointwise kOfRate("poisson_nll_loss", Rule::ToFloat, 3, poisson_of_rate);
  static const Pointwise kFull("poisson_nll_loss", Rule::First, 2, with_stirling);
  const Tensor losses =
      options.log_input ? kOfLogarithm({input, target}) : kOfRate({input, target, options.eps});
  return reduce_losses(options.full ? kFull({losses, target}) : losses, options.reduction);
}

Tensor gaussian_nll_loss(const Tensor& input, const Tensor& target, const Operand& var,
                         const GaussianNllOptions& options) {
  static const Pointwise kLoss("gaussian_nll_loss", Rule::ToFloat, 5, gaussian);
  const Tensor aligned = var.is_tensor() ? aligned_variance(input, var.tensor()) : Tensor();
  // NaN passes, and gives a loss of NaN.
  if (!var.is_tensor() || aligned.numel() > 0) {
    const Tensor least =
        var.is_tensor() ? aligned.detach().amin() : full({}, var.scalar(), {DType::Float64});
    require(logical_not(least < 0),
            {"gaussian_nll_loss: expected a non-negative var, but got {}", true}, {least});
  }
  const double constant = options.full ? std::log(kTwoPi) / 2 : 0;
  return reduce_losses(
      kLoss({input, target, var.is_tensor() ? Operand(aligned) : var, options.eps, constant}),
      options.reduction);
}

}  // namespace plait
