#include <string>

#include "binder.h"
#include "plait/ops/embedding.h"

namespace plait::python {
namespace {

BagMode load_bag_mode(const std::string& mode) {
  if (mode == "sum") return BagMode::Sum;
  if (mode == "mean") return BagMode::Mean;
  PLAIT_CHECK_AS(ValueError, mode == "max",
                 "embedding_bag: expected mode 'sum', 'mean' or 'max', but got '{}'", mode);
  return BagMode::Max;
}

void check_dense(std::string_view op, bool sparse) {
  PLAIT_CHECK_AS(NotImplementedError, !sparse,
                 "{}: expected sparse=False, since there are no sparse gradients", op);
}

}  // namespace

void bind_embedding(Binder& binder) {
  nb::module_& module = binder.module;
  module.def(
      "_embedding",
      [](const Tensor& input, const Tensor& weight, std::optional<int64_t> padding_idx,
         std::optional<double> max_norm, double norm_type, bool scales, bool sparse) {
        check_dense("embedding", sparse);
        return embedding(input, weight, {padding_idx, max_norm, norm_type, scales});
      },
      "input"_a, "weight"_a, "padding_idx"_a = nb::none(), "max_norm"_a = nb::none(),
      "norm_type"_a = 2.0, "scale_grad_by_freq"_a = false, "sparse"_a = false,
      "The row of weight for each index in input.");
  module.def(
      "_embedding_bag",
      [](const Tensor& input, const Tensor& weight, const Tensor& offsets,
         std::optional<double> max_norm, double norm_type, bool scales, const std::string& mode,
         bool sparse, const Tensor& per_sample_weights, bool include_last_offset,
         std::optional<int64_t> padding_idx) {
        check_dense("embedding_bag", sparse);
        return embedding_bag(
            input, weight, offsets, per_sample_weights,
            {{padding_idx, max_norm, norm_type, scales}, load_bag_mode(mode), include_last_offset});
      },
      "input"_a, "weight"_a, "offsets"_a.none() = nb::none(), "max_norm"_a = nb::none(),
      "norm_type"_a = 2.0, "scale_grad_by_freq"_a = false, "mode"_a = "mean", "sparse"_a = false,
      "per_sample_weights"_a.none() = nb::none(), "include_last_offset"_a = false,
      "padding_idx"_a = nb::none(), "The sum, mean or maximum of each bag's rows of weight.");
}

}  // namespace plait::python
