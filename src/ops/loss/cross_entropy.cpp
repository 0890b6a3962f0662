#include "core/dispatch.h"
#include "core/op.h"
#include "core/sound_indices.h"
#include "core/split.h"
#include "ops/attributes/loss.h"
#include "ops/dtypes.h"
#include "ops/kernel_rule.h"
#include "ops/transform_rules.h"
#include "plait/grad_mode.h"
#include "plait/ops/creation.h"
#include "plait/ops/indexing.h"
#include "plait/ops/loss.h"
#include "plait/ops/pointwise.h"
#include "plait/ops/softmax.h"

namespace plait {
namespace {

enum Input : uint8_t { kInput, kTarget, kWeight, kGrad, kTotalWeight, kStatistics };

/// The targets as the decompositions need them.
struct Picks {
  /// False where the target is ignored.
  Tensor counts;
  /// (N, 1, ...): the class, or 0 where the target is ignored.
  Tensor classes;
  /// The class's weight, or 0 where the target is ignored.
  Tensor weights;
};

Picks pick(TensorSpan inputs, int64_t ignore_index) {
  const DType dtype = compute_dtype(inputs[kInput].dtype());
  const Tensor target = inputs[kTarget].to(DType::Int64);
  const Tensor counts = target != ignore_index;
  const Tensor classes = where(counts, target, 0);
  if (!inputs[kWeight].defined()) return {counts, classes.unsqueeze(1), counts.to(dtype)};
  const Tensor weights =
      gather(inputs[kWeight].to(dtype), 0, classes.flatten()).view(target.shape());
  return {counts, classes.unsqueeze(1), where(counts, weights, 0)};
}

class NllLossBackward : public StructuredOp<NllLossBackward, NllLossBackwardAttributes> {
 public:
  using StructuredOp::StructuredOp;

  ResultSpecs infer(TensorSpan inputs) const override {
    const Tensor& input = inputs[kInput];
    return {ResultSpec::image_like(input, input.shape(), input.dtype(), Packing::LikeInputs)};
  }
  TensorList decompose(TensorSpan inputs) const override {
    const Tensor& input = inputs[kInput];
    const Picks picks = pick(inputs, attributes.forward.ignore_index);
    Tensor terms = -picks.weights * inputs[kGrad];
    if (attributes.forward.averages) terms = terms / inputs[kTotalWeight];
    terms = where(picks.counts, terms, 0).to(input.dtype()).unsqueeze(1);
    return {scatter_add(zeros(input.shape(), input.options()), 1, picks.classes, terms)};
  }
  Gradient gradient() const override { return Gradient::Decomposed; }

  std::optional<IndexChecks> index_checks(TensorSpan inputs) const override {
    return IndexChecks{{kTarget, 0, inputs[kInput].size(1), attributes.forward.ignore_index}};
  }
};

class NllLoss : public StructuredOp<NllLoss, NllLossAttributes> {
 public:
  using StructuredOp::StructuredOp;

  ResultSpecs infer(TensorSpan inputs) const override {
    const DType dtype = inputs[kInput].dtype();
    return {ResultSpec::contiguous(attributes.reduces ? Dims() : inputs[kTarget].shape(), dtype),
            ResultSpec::contiguous({}, compute_dtype(dtype))};
  }
  TensorList decompose(TensorSpan inputs) const override {
    const Picks picks = pick(inputs, attributes.ignore_index);
    const Tensor picked = gather(inputs[kInput], 1, picks.classes).squeeze(1);
    const Tensor total_weight = picks.weights.sum();
    Tensor loss = where(picks.counts, -picked * picks.weights, 0);
    if (attributes.reduces) loss = loss.sum();
    if (attributes.averages) loss = loss / total_weight;
    return {loss.to(inputs[kInput].dtype()), total_weight};
  }
  Gradient gradient() const override { return Gradient::Defined; }
  void save(SaveRequest& request) const override {
    for (const size_t input : {kInput, kTarget, kWeight}) request.save_input(input);
    request.save_output(1);
  }
  TensorList backward(const BackwardContext& context) const override {
    const SoundIndices as_the_forward_pass_has_checked;
    return {apply_one(NllLossBackward({attributes}),
                      {context.input(kInput).detach(), context.input(kTarget),
                       context.input(kWeight), context.grad(), context.output(1).detach()})};
  }

  std::optional<IndexChecks> index_checks(TensorSpan inputs) const override {
    return IndexChecks{{kTarget, 0, inputs[kInput].size(1), attributes.ignore_index}};
  }
};

class CrossEntropyBackward
    : public StructuredOp<CrossEntropyBackward, CrossEntropyBackwardAttributes> {
 public:
  using StructuredOp::StructuredOp;

  ResultSpecs infer(TensorSpan inputs) const override {
    return NllLossBackward({attributes.loss}).infer(inputs);
  }
  TensorList decompose(TensorSpan inputs) const override {
    const Tensor scores = widened(inputs[kInput]);
    const Tensor picked = apply_one(NllLossBackward({attributes.loss}),
                                    {scores.detach(), inputs[kTarget], widened(inputs[kWeight]),
                                     inputs[kGrad], inputs[kTotalWeight]});
    return {(picked - softmax(scores, 1) * picked.sum(1, true)).to(inputs[kInput].dtype())};
  }
  Gradient gradient() const override { return Gradient::Decomposed; }

  std::optional<IndexChecks> index_checks(TensorSpan inputs) const override {
    return NllLoss(attributes.loss).index_checks(inputs);
  }
};

/// Both steps in one, for the back ends that have its kernels.
class CrossEntropy : public StructuredOp<CrossEntropy, CrossEntropyAttributes> {
 public:
  using StructuredOp::StructuredOp;

  ResultSpecs infer(TensorSpan inputs) const override {
    ResultSpecs specs = NllLoss(attributes.loss).infer(inputs);
    Dims shape = inputs[kTarget].shape();
    shape.push_back(2);
    specs.push_back(ResultSpec::contiguous(shape, specs[1].dtype));
    return specs;
  }
  TensorList decompose(TensorSpan inputs) const override {
    const Tensor scores = widened(inputs[kInput]);
    const TensorList loss =
        plait::apply(NllLoss(attributes.loss),
                     {log_softmax(scores, 1), inputs[kTarget], widened(inputs[kWeight])});
    return {loss[0].to(inputs[kInput].dtype()), loss[1],
            zeros(infer(inputs)[2].layout.shape, {scores.dtype(), scores.device()})};
  }
  Gradient gradient() const override { return Gradient::Defined; }
  void save(SaveRequest& request) const override {
    for (const size_t input : {kInput, kTarget, kWeight}) request.save_input(input);
    request.save_output(1);
    request.save_output(2);
  }
  TensorList backward(const BackwardContext& context) const override {
    const SoundIndices as_the_forward_pass_has_checked;
    return {apply_one(CrossEntropyBackward({attributes.loss}),
                      {context.input(kInput), context.input(kTarget), context.input(kWeight),
                       context.grad(), context.output(1).detach(), context.output(2).detach()})};
  }

  std::optional<IndexChecks> index_checks(TensorSpan inputs) const override {
    return NllLoss(attributes.loss).index_checks(inputs);
  }
};

NllLossAttributes attributes_of(const CrossEntropyOptions& options) {
  return {.ignore_index = options.ignore_index,
          .reduces = options.reduction != Reduction::None,
          .averages = options.reduction == Reduction::Mean};
}

bool has_joined_kernel(const Tensor& input, const CrossEntropyOptions& options) {
  if (options.label_smoothing != 0 || input.dim() < 2 || input.numel() == 0 ||
      is_split_tensor(input)) {
    return false;
  }
  return input.device().is_cpu()
             ? CrossEntropyAttributes::has_long_rows(input.shape(), input.strides(), input.dtype())
             : backend_of(input.device()).joins_loops();
}

void check_scores(std::string_view op, const Tensor& input, const Tensor& weight) {
  PLAIT_CHECK_AS(ValueError, input.dim() > 0,
                 "{}: expected an input of shape (C) or (N, C, ...), but got []", op);
  PLAIT_CHECK_AS(NotImplementedError, input.is_floating_point(),
                 "{}: expected a floating-point input, but got {}", op, input.dtype());
  const int64_t classes = input.size(input.dim() == 1 ? 0 : 1);
  PLAIT_CHECK(!weight.defined() || weight.shape() == Dims(classes),
              "{}: expected a weight for each of {} classes, but got shape {}", op, classes,
              weight.shape());
}

void check_class_indices(std::string_view op, const Tensor& input, const Tensor& target,
                         const Tensor& weight) {
  if (input.dim() == 1) {
    PLAIT_CHECK_AS(ValueError, target.dim() <= 1 && target.numel() == 1,
                   "{}: expected one target for an input of shape {}, but got shape {}", op,
                   input.shape(), target.shape());
  } else {
    const int64_t batch = target.dim() == 0 ? 0 : target.size(0);
    PLAIT_CHECK_AS(ValueError, batch == input.size(0),
                   "{}: expected a target with the input's batch size {}, but got shape {}", op,
                   input.size(0), target.shape());
    Dims shape = input.shape();
    shape.erase(shape.begin() + 1);
    PLAIT_CHECK(target.shape() == shape,
                "{}: expected a target of shape {} for an input of shape {}, but got {}", op, shape,
                input.shape(), target.shape());
  }
  PLAIT_CHECK(target.dtype() == DType::Int64 || target.dtype() == DType::UInt8,
              "{}: expected class indices of dtype int64 or uint8, but got {}", op, target.dtype());
  if (!weight.defined()) return;
  PLAIT_CHECK(weight.dtype() == input.dtype(),
              "{}: expected a weight of the input's dtype {}, but got {}", op, input.dtype(),
              weight.dtype());
  PLAIT_CHECK(!weight.requires_grad() || !is_grad_enabled(),
              "{}: expected a weight without a gradient, but it requires one", op);
}

/// Each log-probability of an (N, C, ...) tensor times its class's weight.
Tensor weighted(const Tensor& log_probabilities, const Tensor& weight) {
  if (!weight.defined()) return log_probabilities;
  Dims shape = Dims::filled(log_probabilities.dim() - 1, 1);
  shape[0] = weight.numel();
  return log_probabilities * weight.reshape(shape);
}

Tensor loss_of_indices(const Tensor& log_probabilities, const Tensor& target,
                       const CrossEntropyOptions& options) {
  if (log_probabilities.dim() == 1) {
    return loss_of_indices(log_probabilities.unsqueeze(0), target.reshape(1), options).squeeze();
  }
  const NllLossAttributes attributes = attributes_of(options);
  const TensorList results =
      plait::apply(NllLoss(attributes), {log_probabilities, target, options.weight});
  if (options.label_smoothing == 0) return results[0];

  // The loss of a target that is spread evenly over the classes.
  const Tensor& total_weight = results[1];
  Tensor even = -weighted(log_probabilities.to(total_weight.dtype()), options.weight).mean(1);
  even = where(target.to(DType::Int64) != options.ignore_index, even, 0);
  if (attributes.reduces) even = even.sum();
  if (attributes.averages) even = even / total_weight.detach();
  return (results[0] * (1 - options.label_smoothing) + even * options.label_smoothing)
      .to(log_probabilities.dtype());
}

Tensor loss_of_probabilities(const Tensor& log_probabilities, const Tensor& target,
                             const CrossEntropyOptions& options) {
  if (log_probabilities.dim() == 1) {
    return loss_of_probabilities(log_probabilities.unsqueeze(0), target.unsqueeze(0), options)
        .squeeze();
  }
  const double smoothing = options.label_smoothing;
  const auto classes = static_cast<double>(target.size(1));
  const Tensor smoothed = smoothing == 0 ? target : target * (1 - smoothing) + smoothing / classes;
  Tensor losses = -(weighted(log_probabilities, options.weight) * smoothed).sum(1);
  if (options.reduction == Reduction::None) return losses;
  return options.reduction == Reduction::Mean ? losses.mean() : losses.sum();
}

/// Checks the operands that both passes take, and returns the forward pass's results.
ResultSpecs check_operands(const NllLossAttributes& loss, const Operands& given) {
  const Tensor& input = given.any(kInput, 2);
  check_scores("nll_loss", input, given.optional(kWeight));
  check_class_indices("nll_loss", input, given.any(kTarget, 1), given.optional(kWeight));
  return NllLoss(loss).infer(given.inputs());
}

const KernelRule kForward(+[](const NllLossAttributes& loss, const Operands& given) {
  check_operands(loss, given);
  return NllLoss(loss);
});

void check_backward_operands(const NllLossAttributes& loss, const Operands& given) {
  const ResultSpecs results = check_operands(loss, given);
  given.shaped(kGrad, results[0].layout.shape);
  given.shaped(kTotalWeight, {}, results[1].dtype);
}

const KernelRule kBackward(+[](const NllLossBackwardAttributes& backward, const Operands& given) {
  check_backward_operands(backward.forward, given);
  return NllLossBackward(backward);
});

const KernelRule kScores(+[](const CrossEntropyAttributes& scores, const Operands& given) {
  check_operands(scores.loss, given);
  return CrossEntropy(scores);
});

const KernelRule kScoresBackward(+[](const CrossEntropyBackwardAttributes& backward,
                                     const Operands& given) {
  check_backward_operands(backward.loss, given);
  const ResultSpec statistics = CrossEntropy({backward.loss}).infer(given.inputs())[2];
  given.shaped(kStatistics, statistics.layout.shape, statistics.dtype);
  return CrossEntropyBackward(backward);
});

}  // namespace

Tensor nll_loss_uncast(const Tensor& input, const Tensor& target, const NllLossOptions& options) {
  check_scores("nll_loss", input, options.weight);
  check_class_indices("nll_loss", input, target, options.weight);
  return loss_of_indices(input, target,
                         {.weight = options.weight,
                          .ignore_index = options.ignore_index,
                          .reduction = options.reduction});
}

Tensor cross_entropy_uncast(const Tensor& input, const Tensor& target,
                            const CrossEntropyOptions& options) {
  check_scores("cross_entropy", input, options.weight);
  PLAIT_CHECK(options.label_smoothing >= 0 && options.label_smoothing <= 1,
              "cross_entropy: expected label_smoothing between 0 and 1, but got {}",
              options.label_smoothing);
  const int64_t class_dim = input.dim() == 1 ? 0 : 1;
  if (target.shape() != input.shape()) {
    check_class_indices("cross_entropy", input, target, options.weight);
    if (has_joined_kernel(input, options)) {
      // As in PyTorch, the scores may be changed before the backward pass. Graphs spare this copy.
      const Tensor scores = may_be_differentiated(input) ? input.clone() : input;
      return plait::apply(CrossEntropy({attributes_of(options)}),
                          {scores, target, options.weight})[0];
    }
    try {
      return loss_of_indices(log_softmax(input, class_dim), target, options);
    } catch (const IndexError& error) {
      // Only the kernel, which nll_loss shares, reads the targets.
      const std::string_view message = error.what();
      if (!message.starts_with(NllLossAttributes::kName)) throw;
      fail<IndexError>("cross_entropy{}", message.substr(NllLossAttributes::kName.size()));
    }
  }
  PLAIT_CHECK(target.is_floating_point(),
              "cross_entropy: expected floating-point probabilities in a target of the input's "
              "shape {}, but got {}",
              input.shape(), target.dtype());
  PLAIT_CHECK(
      options.ignore_index < 0,
      "cross_entropy: expected no ignore_index with probabilities as the target, but got {}",
      options.ignore_index);
  return loss_of_probabilities(log_softmax(input, class_dim), target, options);
}

}  // namespace plait
