#include <algorithm>
#include <cmath>
#include <vector>

#include "core/dispatch.h"
#include "core/op.h"
#include "ops/attributes/ctc.h"
#include "ops/kernel_rule.h"
#include "ops/loss/reduce_losses.h"
#include "ops/transform_rules.h"
#include "plait/ops/creation.h"
#include "plait/ops/likelihood_loss.h"
#include "plait/ops/pointwise.h"

namespace plait {
namespace {

class Ctc final : public StructuredOp<Ctc, CtcAttributes> {
 public:
  using StructuredOp::StructuredOp;

  ResultSpecs infer(TensorSpan inputs) const override {
    const Tensor& input = inputs[0];
    return {
        ResultSpec::contiguous(input.size(1), input.dtype()),
        ResultSpec::contiguous(attributes.with_gradient ? input.shape() : Dims(0), input.dtype())};
  }
  Gradient gradient() const override { return Gradient::Defined; }
  void save(SaveRequest& request) const override { request.save_output(1); }
  TensorList backward(const BackwardContext& context) const override {
    PLAIT_CHECK_AS(NotImplementedError, !context.has_grad(1),
                   "ctc_loss: the second derivative is not implemented");
    return {context.output(1) * context.grad(0).unsqueeze(1)};
  }

  /// The second result is the gradient, whose own derivative is not known.
  TensorList jvp(const Tangents& tangents) const override {
    const Tensor& gradient = tangents.output(1);
    return {(gradient * tangents.of(0)).sum({0, 2}), full({}, NAN, gradient.options())};
  }
};

/// Where each sample's labels start among the flattened targets.
Dims first_labels(const Tensor& targets, const Dims& counts) {
  const bool padded = targets.dim() == 2;
  PLAIT_CHECK((padded && targets.size(0) == counts.rank()) || targets.dim() == 1,
              "ctc_loss: expected targets in {} rows or in one vector, but got shape {}",
              counts.size(), targets.shape());
  Dims starts;
  int64_t next = 0;
  for (const int64_t count : counts) {
    PLAIT_CHECK(count >= 0 && count <= targets.size(-1) - (padded ? 0 : next),
                "ctc_loss: expected target_lengths that fit targets of shape {}, but got {}",
                targets.shape(), counts);
    starts.push_back(next);
    next += padded ? targets.size(1) : count;
  }
  PLAIT_CHECK(next == targets.numel(), "ctc_loss: expected {} concatenated targets, but got {}",
              next, targets.numel());
  return starts;
}

const KernelRule kRule(+[](const CtcAttributes& ctc, const Operands& given) {
  const Tensor& input = given.floats(0, 3, 3);
  const int64_t labels = given.indices(1).numel();
  given.expect(!is_half(input.dtype()) && ctc.blank >= 0 && ctc.blank < input.size(2),
               "float32 or float64, and a blank among the classes");
  for (const Dims* list : {&ctc.steps, &ctc.first_labels, &ctc.label_counts}) {
    given.expect(list->rank() == input.size(1), "lengths for each sample");
  }
  for (size_t n = 0; n < ctc.steps.size(); ++n) {
    given.expect(std::min({ctc.steps[n], ctc.first_labels[n], ctc.label_counts[n]}) >= 0 &&
                     ctc.steps[n] <= input.size(0) &&
                     ctc.label_counts[n] <= labels - ctc.first_labels[n],
                 "lengths within the inputs");
    check_shape("ctc_loss", {ctc.steps[n] + 1, 2 * ctc.label_counts[n] + 1});
  }
  return Ctc(ctc);
});

}  // namespace

Tensor ctc_loss_uncast(const Tensor& log_probs, const Tensor& targets, const Dims& input_lengths,
                       const Dims& target_lengths, const CtcOptions& options) {
  if (log_probs.dim() == 2) {
    return ctc_loss(log_probs.unsqueeze(1), targets, input_lengths, target_lengths, options)
        .squeeze();
  }
  PLAIT_CHECK(log_probs.dim() == 3 && log_probs.numel() > 0 && log_probs.is_floating_point(),
              "ctc_loss: expected floating-point log_probs of a non-empty shape (T, N, C) or "
              "(T, C), but got {} and {}",
              log_probs.dtype(), log_probs.shape());
  const int64_t samples = log_probs.size(1);
  PLAIT_CHECK(input_lengths.rank() == samples && target_lengths.rank() == samples,
              "ctc_loss: expected {} input_lengths and target_lengths, but got {} and {}", samples,
              input_lengths.size(), target_lengths.size());
  for (const int64_t steps : input_lengths) {
    PLAIT_CHECK(steps >= 0 && steps <= log_probs.size(0),
                "ctc_loss: expected input_lengths in [0, {}], but got {}", log_probs.size(0),
                steps);
  }
  PLAIT_CHECK(options.blank >= 0 && options.blank < log_probs.size(2),
              "ctc_loss: expected a blank in [0, {}), but got {}", log_probs.size(2),
              options.blank);

  const Ctc op({input_lengths, first_labels(targets, target_lengths), target_lengths, options.blank,
                options.zero_infinity, may_be_differentiated(log_probs)});
  Tensor losses = apply_one(op, {log_probs.to(compute_dtype(log_probs.dtype())),
                                 targets.to(DType::Int64).to(log_probs.device()).flatten()});
  if (options.reduction == Reduction::Mean) {
    const std::vector<int64_t> counts(target_lengths.begin(), target_lengths.end());
    losses = losses / clamp_min(tensor(counts, losses.options()), 1);
  }
  return reduce_losses(losses, options.reduction).to(log_probs.dtype());
}

}  // namespace plait
