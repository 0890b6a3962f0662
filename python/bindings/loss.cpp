#include "plait/ops/loss.h"

#include <string>

#include "binder.h"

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

}  // namespace

void bind_loss(Binder& binder) {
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
