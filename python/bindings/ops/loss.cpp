#include "plait/ops/loss.h"

#include <string>

#include "binder.h"
#include "plait/ops/likelihood_loss.h"
#include "plait/ops/margin_loss.h"

namespace plait::python {
namespace {

Reduction parse_reduction(std::string_view op, const std::string& name) {
  if (name == "mean") return Reduction::Mean;
  if (name == "sum") return Reduction::Sum;
  PLAIT_CHECK_AS(ValueError, name == "none",
                 "{}: expected reduction 'none', 'mean' or 'sum', but got '{}'", op, name);
  return Reduction::None;
}

void bind_elementwise(nb::module_& module, std::string_view op, decltype(&mse_loss) loss) {
  module.def(
      fmt::format("_{}", op).c_str(),
      [op, loss](const Tensor& input, const Tensor& target, const Tensor& weight,
                 const std::string& reduction) {
        return loss(input, target, {weight, parse_reduction(op, reduction)});
      },
      "input"_a, "target"_a, "weight"_a.none(), "reduction"_a);
}

void bind_robust_losses(nb::module_& module) {
  module.def(
      "_smooth_l1_loss",
      [](const Tensor& input, const Tensor& target, double beta, const std::string& reduction) {
        return smooth_l1_loss(input, target, beta, parse_reduction("smooth_l1_loss", reduction));
      },
      "input"_a, "target"_a, "beta"_a, "reduction"_a);
  module.def(
      "_huber_loss",
      [](const Tensor& input, const Tensor& target, double delta, const Tensor& weight,
         const std::string& reduction) {
        return huber_loss(input, target, delta, {weight, parse_reduction("huber_loss", reduction)});
      },
      "input"_a, "target"_a, "delta"_a, "weight"_a.none(), "reduction"_a);
}

void bind_likelihood_losses(nb::module_& module) {
  module.def(
      "_ctc_loss",
      [](const Tensor& log_probs, const Tensor& targets, const Dims& input_lengths,
         const Dims& target_lengths, int64_t blank, const std::string& reduction,
         bool zero_infinity) {
        return ctc_loss(log_probs, targets, input_lengths, target_lengths,
                        {blank, parse_reduction("ctc_loss", reduction), zero_infinity});
      },
      "log_probs"_a, "targets"_a, "input_lengths"_a, "target_lengths"_a, "blank"_a, "reduction"_a,
      "zero_infinity"_a);
  module.def(
      "_kl_div",
      [](const Tensor& input, const Tensor& target, bool log_target, const std::string& reduction) {
        const bool batch_mean = reduction == "batchmean";
        return kl_div(input, target,
                      {batch_mean ? Reduction::Mean : parse_reduction("kl_div", reduction),
                       log_target, batch_mean});
      },
      "input"_a, "target"_a, "log_target"_a, "reduction"_a);
  module.def(
      "_poisson_nll_loss",
      [](const Tensor& input, const Tensor& target, bool log_input, bool full, double eps,
         const std::string& reduction) {
        return poisson_nll_loss(
            input, target, {log_input, full, eps, parse_reduction("poisson_nll_loss", reduction)});
      },
      "input"_a, "target"_a, "log_input"_a, "full"_a, "eps"_a, "reduction"_a);
  module.def(
      "_gaussian_nll_loss",
      [](const Tensor& input, const Tensor& target, const Operand& var, bool full, double eps,
         const std::string& reduction) {
        return gaussian_nll_loss(input, target, var,
                                 {full, eps, parse_reduction("gaussian_nll_loss", reduction)});
      },
      "input"_a, "target"_a, "var"_a, "full"_a, "eps"_a, "reduction"_a);
}

void bind_margin_losses(nb::module_& module) {
  module.def(
      "_hinge_embedding_loss",
      [](const Tensor& input, const Tensor& target, double margin, const std::string& reduction) {
        return hinge_embedding_loss(input, target, margin,
                                    parse_reduction("hinge_embedding_loss", reduction));
      },
      "input"_a, "target"_a, "margin"_a, "reduction"_a);
  module.def(
      "_margin_ranking_loss",
      [](const Tensor& input1, const Tensor& input2, const Tensor& target, double margin,
         const std::string& reduction) {
        return margin_ranking_loss(input1, input2, target, margin,
                                   parse_reduction("margin_ranking_loss", reduction));
      },
      "input1"_a, "input2"_a, "target"_a, "margin"_a, "reduction"_a);
  module.def(
      "_soft_margin_loss",
      [](const Tensor& input, const Tensor& target, const std::string& reduction) {
        return soft_margin_loss(input, target, parse_reduction("soft_margin_loss", reduction));
      },
      "input"_a, "target"_a, "reduction"_a);
  bind_elementwise(module, "multilabel_soft_margin_loss", multilabel_soft_margin_loss);
  module.def(
      "_multi_margin_loss",
      [](const Tensor& input, const Tensor& target, int64_t p, double margin, const Tensor& weight,
         const std::string& reduction) {
        return multi_margin_loss(
            input, target, {p, margin, weight, parse_reduction("multi_margin_loss", reduction)});
      },
      "input"_a, "target"_a, "p"_a, "margin"_a, "weight"_a.none(), "reduction"_a);
  module.def(
      "_cosine_embedding_loss",
      [](const Tensor& input1, const Tensor& input2, const Tensor& target, double margin,
         const std::string& reduction) {
        return cosine_embedding_loss(input1, input2, target, margin,
                                     parse_reduction("cosine_embedding_loss", reduction));
      },
      "input1"_a, "input2"_a, "target"_a, "margin"_a, "reduction"_a);
  module.def(
      "_triplet_margin_loss",
      [](const Tensor& anchor, const Tensor& positive, const Tensor& negative, double margin,
         double p, double eps, bool swap, const std::string& reduction) {
        return triplet_margin_loss(
            anchor, positive, negative,
            {margin, p, eps, swap, parse_reduction("triplet_margin_loss", reduction)});
      },
      "anchor"_a, "positive"_a, "negative"_a, "margin"_a, "p"_a, "eps"_a, "swap"_a, "reduction"_a);
}

}  // namespace

void bind_loss(Binder& binder) {
  bind_robust_losses(binder.module);
  bind_likelihood_losses(binder.module);
  bind_margin_losses(binder.module);
  binder.module.def(
      "_nll_loss",
      [](const Tensor& input, const Tensor& target, const Tensor& weight, int64_t ignore_index,
         const std::string& reduction) {
        return nll_loss(input, target,
                        {weight, ignore_index, parse_reduction("nll_loss", reduction)});
      },
      "input"_a, "target"_a, "weight"_a.none(), "ignore_index"_a, "reduction"_a);
  binder.module.def(
      "_cross_entropy",
      [](const Tensor& input, const Tensor& target, const Tensor& weight, int64_t ignore_index,
         const std::string& reduction, double label_smoothing) {
        return cross_entropy(
            input, target,
            {weight, ignore_index, parse_reduction("cross_entropy", reduction), label_smoothing});
      },
      "input"_a, "target"_a, "weight"_a.none(), "ignore_index"_a, "reduction"_a,
      "label_smoothing"_a);
  bind_elementwise(binder.module, "mse_loss", mse_loss);
  bind_elementwise(binder.module, "l1_loss", l1_loss);
  bind_elementwise(binder.module, "binary_cross_entropy", binary_cross_entropy);
  binder.module.def(
      "_binary_cross_entropy_with_logits",
      [](const Tensor& input, const Tensor& target, const Tensor& weight,
         const std::string& reduction, const Tensor& pos_weight) {
        return binary_cross_entropy_with_logits(
            input, target,
            {weight, parse_reduction("binary_cross_entropy_with_logits", reduction), pos_weight});
      },
      "input"_a, "target"_a, "weight"_a.none(), "reduction"_a, "pos_weight"_a.none());
}

}  // namespace plait::python
