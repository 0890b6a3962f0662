// Norms over samples, attention and recurrent layers.

#include <nanobind/stl/string_view.h>
#include <nanobind/stl/tuple.h>

#include <tuple>

#include "binder.h"
#include "plait/ops/attention.h"
#include "plait/ops/recurrent.h"
#include "plait/ops/sample_norm.h"

namespace plait::python {
namespace {

using OptionalTensor = std::optional<Tensor>;
using OptionalTensors = std::vector<OptionalTensor>;

OptionalTensor if_defined(const Tensor& tensor) {
  return tensor.defined() ? OptionalTensor(tensor) : std::nullopt;
}

CellKind cell_kind(std::string_view mode) {
  if (mode == "LSTM") return CellKind::LSTM;
  if (mode == "GRU") return CellKind::GRU;
  if (mode == "RNN_RELU") return CellKind::ReLU;
  PLAIT_CHECK_AS(ValueError, mode == "RNN_TANH",
                 "rnn: expected the mode LSTM, GRU, RNN_TANH or RNN_RELU, but got {}", mode);
  return CellKind::Tanh;
}

/// From a list in the order of the members.
CellWeights cell_weights(const OptionalTensors& list) {
  const auto at = [&](size_t i) { return i < list.size() ? list[i].value_or(Tensor()) : Tensor(); };
  return {at(0), at(1), at(2), at(3), at(4)};
}

void bind_norms(nb::module_& module) {
  module.def("layer_norm", &layer_norm, "input"_a, "normalized_shape"_a,
             "weight"_a.none() = nb::none(), "bias"_a.none() = nb::none(), "eps"_a = 1e-5,
             "(input - mean) / sqrt(variance + eps) * weight + bias, over the last dimensions.");
  module.def("rms_norm", &rms_norm, "input"_a, "normalized_shape"_a, "weight"_a.none() = nb::none(),
             "eps"_a = nb::none(),
             "input / sqrt(mean(input ** 2) + eps) * weight, over the last dimensions.");
  module.def("group_norm", &group_norm, "input"_a, "num_groups"_a, "weight"_a.none() = nb::none(),
             "bias"_a.none() = nb::none(), "eps"_a = 1e-5,
             "Normalizes each run of channels of each sample of (N, C, ...).");
  module.def(
      "_instance_norm",
      [](const Tensor& input, const Tensor& running_mean, const Tensor& running_var,
         const Tensor& weight, const Tensor& bias, bool use_input_stats, double momentum,
         double eps) {
        return instance_norm(input, running_mean, running_var, weight, bias,
                             {use_input_stats, momentum, eps});
      },
      "input"_a, "running_mean"_a.none(), "running_var"_a.none(), "weight"_a.none(),
      "bias"_a.none(), "use_input_stats"_a, "momentum"_a, "eps"_a);
  module.def("_local_response_norm", &local_response_norm, "input"_a, "size"_a, "alpha"_a, "beta"_a,
             "k"_a);
}

void bind_attention(nb::module_& module) {
  module.def(
      "_scaled_dot_product_attention",
      [](const Tensor& query, const Tensor& key, const Tensor& value, const Tensor& attn_mask,
         double dropout_p, bool is_causal, std::optional<double> scale, bool enable_gqa) {
        return scaled_dot_product_attention(query, key, value,
                                            {attn_mask, dropout_p, is_causal, scale, enable_gqa});
      },
      "query"_a, "key"_a, "value"_a, "attn_mask"_a.none(), "dropout_p"_a, "is_causal"_a,
      "scale"_a.none(), "enable_gqa"_a);
  module.def(
      "_multi_head_attention",
      [](const Tensor& query, const Tensor& key, const Tensor& value,
         const OptionalTensors& weights, int64_t num_heads, bool batch_first, bool add_zero_attn,
         double dropout_p, const Tensor& key_padding_mask, const Tensor& attn_mask, bool is_causal,
         bool need_weights, bool average_attn_weights, const Tensor& static_k,
         const Tensor& static_v) {
        const auto at = [&](size_t i) { return weights.at(i).value_or(Tensor()); };
        const MultiHeadResult result = multi_head_attention(
            query, key, value, {at(0), at(1), at(2), at(3), at(4), at(5), at(6), at(7), at(8)},
            {num_heads, batch_first, add_zero_attn, dropout_p, key_padding_mask, attn_mask,
             is_causal, need_weights, average_attn_weights, static_k, static_v});
        return std::tuple(result.output, if_defined(result.weights));
      },
      "query"_a, "key"_a, "value"_a, "weights"_a, "num_heads"_a, "batch_first"_a, "add_zero_attn"_a,
      "dropout_p"_a, "key_padding_mask"_a.none(), "attn_mask"_a.none(), "is_causal"_a,
      "need_weights"_a, "average_attn_weights"_a, "static_k"_a.none() = nb::none(),
      "static_v"_a.none() = nb::none(), "`weights` are the members of MultiHeadWeights, in order.");
}

void bind_recurrent(nb::module_& module) {
  module.def(
      "_recurrent",
      [](std::string_view mode, const Tensor& input, const std::vector<OptionalTensors>& lists,
         const Tensor& hidden, const Tensor& cell, bool bidirectional, bool batch_first,
         double dropout, const Tensor& batch_sizes) {
        std::vector<CellWeights> weights;
        weights.reserve(lists.size());
        for (const OptionalTensors& list : lists) weights.push_back(cell_weights(list));
        RecurrentOptions options{bidirectional, batch_first, dropout};
        if (batch_sizes.defined()) {
          PLAIT_CHECK(batch_sizes.numel() > 0, "rnn: expected batch_sizes, but got none");
          options.batch_sizes = batch_sizes.to_vector<int64_t>();
        }
        const RecurrentResult result =
            recurrent(cell_kind(mode), input, weights, {hidden, cell}, options);
        return std::tuple(result.output, result.state.hidden, result.state.cell);
      },
      "mode"_a, "input"_a, "weights"_a, "hidden"_a.none(), "cell"_a.none(), "bidirectional"_a,
      "batch_first"_a, "dropout"_a, "batch_sizes"_a.none());
  module.def(
      "_recurrent_cell",
      [](std::string_view mode, const Tensor& input, const OptionalTensors& weights,
         const Tensor& hidden, const Tensor& cell) {
        const RecurrentState state =
            recurrent_cell(cell_kind(mode), input, cell_weights(weights), {hidden, cell});
        return std::tuple(state.hidden, state.cell);
      },
      "mode"_a, "input"_a, "weights"_a, "hidden"_a.none(), "cell"_a.none() = nb::none());
}

}  // namespace

void bind_sequence(Binder& binder) {
  bind_norms(binder.module);
  bind_attention(binder.module);
  bind_recurrent(binder.module);
}

}  // namespace plait::python
