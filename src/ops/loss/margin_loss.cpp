#include "plait/ops/margin_loss.h"

#include "core/dispatch.h"
#include "ops/dtypes.h"
#include "ops/loss/reduce_losses.h"
#include "ops/pointwise/pointwise.h"
#include "ops/value_checks.h"
#include "plait/ops/contraction.h"
#include "plait/ops/distance.h"
#include "plait/ops/indexing.h"
#include "plait/ops/pointwise.h"

namespace plait {
namespace {

Formula hinge(const Variables& v) {
  const Expr shortfall = v.in[2] - v.in[0];
  const Expr pushes = v.in[1] != 1;
  const Expr pulls = v.in[1] != -1;
  return {where(pushes, max(shortfall, 0), 0) + where(pulls, v.in[0], 0),
          {v.g * (pulls - (pushes && shortfall >= 0))}};
}

Formula ranking(const Variables& v) {
  const Expr lead = v.in[0] - v.in[1];
  const Expr shortfall = v.in[3] - v.in[2] * lead;
  const Expr g = where(shortfall >= 0, v.g, 0);
  return {max(shortfall, 0), {-g * v.in[2], g * v.in[2], -g * lead}};
}

Formula soft_margin(const Variables& v) {
  const Expr score = v.in[0] * v.in[1];
  // Not abs and max, whose derivatives at 0 would make the second derivative wrong there.
  const Expr is_right = score >= 0;
  const Expr odds = exp(where(is_right, -score, score));
  const Expr slope = -v.g * where(is_right, odds, 1) / (1 + odds);
  return {where(is_right, 0, -score) + log1p(odds), {slope * v.in[1], slope * v.in[0]}};
}

void check_multi_margin(const Tensor& input, const Tensor& target,
                        const MultiMarginOptions& options) {
  constexpr std::string_view kOp = "multi_margin_loss";
  PLAIT_CHECK_AS(ValueError, options.p == 1 || options.p == 2,
                 "{}: expected p to be 1 or 2, but got {}", kOp, options.p);
  PLAIT_CHECK(input.is_floating_point() && target.dtype() == DType::Int64,
              "{}: expected a floating-point input and an int64 target, but got {} and {}", kOp,
              input.dtype(), target.dtype());
  const int64_t classes = input.dim() == 0 ? 1 : input.size(-1);
  PLAIT_CHECK(input.dim() <= 2 && classes > 0 && target.dim() <= 1 &&
                  target.numel() * classes == input.numel(),
              "{}: expected shapes (N, C) and (N), or (C) and (), but got {} and {}", kOp,
              input.shape(), target.shape());
  PLAIT_CHECK(!options.weight.defined() || options.weight.shape() == Dims(classes),
              "{}: expected a weight of shape [{}], but got {}", kOp, classes,
              options.weight.shape());
  require_within(target, fmt::format("{}: expected targets in [0, {}), but got {{}}", kOp, classes),
                 0, static_cast<double>(classes - 1));
}

}  // namespace

Tensor hinge_embedding_loss_uncast(const Tensor& input, const Tensor& target, double margin,
                                   Reduction reduction) {
  static const Pointwise kLoss("hinge_embedding_loss", Rule::First, 3, hinge);
  const Tensor x = is_differentiable(input.dtype()) ? input : input.to(get_default_dtype());
  return reduce_losses(kLoss({x, target, margin}), reduction);
}

Tensor margin_ranking_loss_uncast(const Tensor& input1, const Tensor& input2, const Tensor& target,
                                  double margin, Reduction reduction) {
  static const Pointwise kLoss("margin_ranking_loss", Rule::ToFloat, 4, ranking);
  PLAIT_CHECK(input1.dim() == input2.dim() && input1.dim() == target.dim(),
              "margin_ranking_loss: expected tensors of one rank, but got shapes {}, {} and {}",
              input1.shape(), input2.shape(), target.shape());
  return reduce_losses(kLoss({input1, input2, target, margin}), reduction);
}

Tensor soft_margin_loss_uncast(const Tensor& input, const Tensor& target, Reduction reduction) {
  static const Pointwise kLoss("soft_margin_loss", Rule::Floating, 2, soft_margin);
  PLAIT_CHECK(broadcasts_to(target.shape(), input.shape()),
              "soft_margin_loss: expected a target that broadcasts to shape {}, but got {}",
              input.shape(), target.shape());
  check_not_complex("soft_margin_loss", target.dtype());
  return reduce_losses(kLoss({input, target.to(input.dtype())}), reduction);
}

Tensor multilabel_soft_margin_loss(const Tensor& input, const Tensor& target,
                                   const LossOptions& options) {
  const Dims shape = broadcast_shapes("multilabel_soft_margin_loss", input.shape(), target.shape());
  const Tensor losses = binary_cross_entropy_with_logits(
      input.expand(shape), target.to(result_type(input, target)).expand(shape),
      {.weight = options.weight, .reduction = Reduction::None});
  return reduce_losses(losses.mean(-1), options.reduction);
}

Tensor multi_margin_loss_uncast(const Tensor& input, const Tensor& target,
                                const MultiMarginOptions& options) {
  check_multi_margin(input, target, options);
  const int64_t classes = input.dim() == 0 ? 1 : input.size(-1);
  const Tensor scores = input.reshape({target.numel(), classes}).to(compute_dtype(input.dtype()));
  const Tensor column = target.reshape({target.numel(), 1});
  Tensor shortfalls = relu(scores + (options.margin - gather(scores, 1, column)));
  if (options.p == 2) shortfalls = square(shortfalls);
  Tensor losses = scatter(shortfalls, 1, column, 0).mean(1);
  if (options.weight.defined()) losses = losses * index_select(options.weight, 0, target.flatten());
  return reduce_losses(losses.reshape(target.shape()), options.reduction).to(input.dtype());
}

Tensor cosine_embedding_loss_uncast(const Tensor& input1, const Tensor& input2,
                                    const Tensor& target, double margin, Reduction reduction) {
  // PyTorch's, which keeps the cosine of a zero vector finite.
  constexpr double kEps = 1e-12F;
  PLAIT_CHECK(target.dim() <= 1 && input1.dim() == target.dim() + 1 && input2.dim() == input1.dim(),
              "cosine_embedding_loss: expected shapes (N, D), (N, D) and (N), or those without N, "
              "but got {}, {} and {}",
              input1.shape(), input2.shape(), target.shape());
  DType dtype = result_type(input1, input2);
  if (!is_differentiable(dtype)) dtype = get_default_dtype();
  const Tensor a = input1.to(compute_dtype(dtype));
  const Tensor b = input2.to(compute_dtype(dtype));
  const Tensor cosine = vecdot(a, b) / sqrt((vecdot(a, a) + kEps) * (vecdot(b, b) + kEps));
  const Tensor losses =
      where(target == 1, 1 - cosine, where(target == -1, clamp_min(cosine - margin, 0), 0));
  return reduce_losses(losses, reduction).to(dtype);
}

Tensor triplet_margin_loss_uncast(const Tensor& anchor, const Tensor& positive,
                                  const Tensor& negative, const TripletMarginOptions& options) {
  PLAIT_CHECK_AS(ValueError, options.margin > 0,
                 "triplet_margin_loss: expected a positive margin, but got {}", options.margin);
  PLAIT_CHECK(anchor.dim() == positive.dim() && anchor.dim() == negative.dim(),
              "triplet_margin_loss: expected tensors of one rank, but got shapes {}, {} and {}",
              anchor.shape(), positive.shape(), negative.shape());
  const auto distance = [&](const Tensor& a, const Tensor& b) {
    return pairwise_distance(a, b, options.p, options.eps);
  };
  Tensor far = distance(anchor, negative);
  if (options.swap) far = minimum(far, distance(positive, negative));
  return reduce_losses(clamp_min(options.margin + distance(anchor, positive) - far, 0),
                       options.reduction);
}

}  // namespace plait
