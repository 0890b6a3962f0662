// What Python's modules share with those of C++. Their classes have checked the arguments' types.

#include <nanobind/stl/tuple.h>

#include <tuple>

#include "binder.h"
#include "nn/norm_step.h"
#include "nn/parameters.h"
#include "nn/state_load.h"
#include "plait/ops/attention.h"
#include "plait/ops/recurrent.h"

namespace plait::python {
namespace {

using OptionalTensor = std::optional<Tensor>;
using Strings = std::vector<std::string>;

auto match_state(std::string_view prefix,
                 const std::vector<std::tuple<std::string, OptionalTensor, bool>>& own,
                 const Strings& children, const nb::list& entries, bool assign) {
  std::vector<nn::StateTarget> targets;
  for (const auto& [name, tensor, is_optional] : own) {
    targets.push_back({name, tensor.value_or(Tensor()), is_optional});
  }
  std::vector<nn::StateSource> sources;
  for (const nb::handle entry : entries) {
    const nb::object value = entry[1];
    const Tensor* tensor = as_tensor(value);
    sources.push_back({nb::cast<std::string>(nb::str(nb::object(entry[0]))),
                       tensor != nullptr ? *tensor : Tensor(),
                       tensor != nullptr ? "" : type_of(value)});
  }
  const nn::StateMatch match = nn::match_state(prefix, targets, children, sources, assign);
  return std::tuple(match.loads, match.missing_keys, match.unexpected_sources, match.errors);
}

/// `training`, `track_running_stats` and the momentum.
using NormTuple = std::tuple<bool, bool, std::optional<double>>;

nn::NormSettings norm_settings(const NormTuple& values) {
  return std::apply([](const auto&... each) { return nn::NormSettings{each...}; }, values);
}

void check_load(std::string_view name, const Strings& missing, const Strings& unexpected,
                const Strings& errors, bool strict) {
  nn::check_load(name, {missing, unexpected}, errors, strict);
}

auto plan_batch_norm(const NormTuple& settings, const Tensor& mean, const Tensor& count) {
  const auto [passes, uses_batch, momentum, counts] =
      nn::plan_batch_norm(norm_settings(settings), mean, count);
  return std::tuple(passes, uses_batch, momentum, counts);
}

auto plan_instance_norm(const NormTuple& settings, std::string_view layer, int64_t sample_rank,
                        const Dims& shape, int64_t features, bool affine) {
  const auto [has_batch, uses_input, momentum, warning] =
      nn::plan_instance_norm(norm_settings(settings), layer, sample_rank, shape, features, affine);
  return std::tuple(has_batch, uses_input, momentum, warning);
}

Tensor item(const OptionalTensors& list, size_t i) {
  return i < list.size() ? list[i].value_or(Tensor()) : Tensor();
}

/// From a list in the order of the members.
MultiHeadWeights head_weights(const OptionalTensors& list) {
  const auto at = [&](size_t i) { return item(list, i); };
  return {at(0), at(1), at(2), at(3), at(4), at(5), at(6), at(7), at(8)};
}

CellWeights cell_weights(const OptionalTensors& list) {
  return {item(list, 0), item(list, 1), item(list, 2), item(list, 3), item(list, 4)};
}

CellKind cell_kind(std::string_view mode) {
  using enum CellKind;
  return choose<CellKind>("rnn", "mode", mode,
                          {{"LSTM", LSTM}, {"GRU", GRU}, {"RNN_TANH", Tanh}, {"RNN_RELU", ReLU}});
}

auto attention_shapes(int64_t embed_dim, int64_t num_heads, int64_t kdim, int64_t vdim, bool bias,
                      bool add_bias_kv) {
  return nn::attention_shapes(
      embed_dim, num_heads, {.bias = bias, .add_bias_kv = add_bias_kv, .kdim = kdim, .vdim = vdim});
}

std::pair<Tensor, OptionalTensor> attend(const Tensor& query, const Tensor& key,
                                         const Tensor& value, const OptionalTensors& weights,
                                         int64_t num_heads, bool batch_first, bool add_zero_attn,
                                         double dropout_p, const Tensor& key_padding_mask,
                                         const Tensor& attn_mask, bool is_causal, bool need_weights,
                                         bool average_attn_weights, const Tensor& static_k,
                                         const Tensor& static_v) {
  const MultiHeadResult result = multi_head_attention(
      query, key, value, head_weights(weights),
      {num_heads, batch_first, add_zero_attn, dropout_p, key_padding_mask, attn_mask, is_causal,
       need_weights, average_attn_weights, static_k, static_v});
  return {result.output, result.weights};
}

auto recurrent_shapes(std::string_view mode, int64_t input_size, int64_t hidden_size,
                      int64_t num_layers, bool bias, double dropout, bool bidirectional,
                      int64_t proj_size) {
  const CellKind kind = mode == "LSTM" || mode == "GRU" ? cell_kind(mode) : CellKind::Tanh;
  return nn::recurrent_shapes(mode, kind, input_size, hidden_size,
                              {num_layers, bias, false, dropout, bidirectional, proj_size});
}

auto run_recurrent(std::string_view mode, const Tensor& input,
                   const std::vector<OptionalTensors>& lists, const Tensor& hidden,
                   const Tensor& cell, bool bidirectional, bool batch_first, double dropout,
                   const Tensor& batch_sizes) {
  std::vector<CellWeights> weights;
  for (const OptionalTensors& list : lists) weights.push_back(cell_weights(list));
  RecurrentOptions options{bidirectional, batch_first, dropout};
  if (batch_sizes.defined()) {
    PLAIT_CHECK(batch_sizes.numel() > 0, "rnn: expected batch_sizes, but got none");
    options.batch_sizes = batch_sizes.to_vector<int64_t>();
  }
  const auto [output, state] = recurrent(cell_kind(mode), input, weights, {hidden, cell}, options);
  return std::tuple(output, state.hidden, state.cell);
}

auto run_cell(std::string_view mode, const Tensor& input, const OptionalTensors& weights,
              const Tensor& hidden, const Tensor& cell) {
  const RecurrentState state =
      recurrent_cell(cell_kind(mode), input, cell_weights(weights), {hidden, cell});
  return std::tuple(state.hidden, state.cell);
}

}  // namespace

void bind_layers(Binder& binder) {
  nb::module_& module = binder.module;
  def(module, "_match_state(prefix, own, children, entries, assign)", match_state);
  def(module, "_check_load(name, missing_keys, unexpected_keys, errors, strict)", check_load);
  def(module, "_check_norm_rank(layer, min_rank, max_rank, rank)", nn::check_norm_rank);
  def(module, "_plan_batch_norm(settings, running_mean?, count?)", plan_batch_norm);
  def(module, "_plan_instance_norm(settings, layer, sample_rank, shape, features, affine)",
      plan_instance_norm);
  def(module,
      "_conv_weight_shape(layer, in_channels, out_channels, kernel_size, groups, transposed)",
      nn::conv_weight_shape);
  def(module, "_check_same_padding(layer, stride)", nn::check_same_padding);
  def(module, "_check_group_norm(num_groups, num_channels)", nn::check_group_norm);
  def(module, "_padding_row(layer, num_embeddings, padding_idx)", nn::padding_row);
  def(module, "_attention_shapes(embed_dim, num_heads, kdim, vdim, bias, add_bias_kv)",
      attention_shapes);
  def(module,
      "_recurrent_shapes(mode, input_size, hidden_size, num_layers, bias, dropout, bidirectional, "
      "proj_size)",
      recurrent_shapes);
  binder.op(kFunction,
            "_multi_head_attention(query, key, value, weights, num_heads, batch_first, "
            "add_zero_attn, dropout_p, key_padding_mask?, attn_mask?, is_causal, need_weights, "
            "average_attn_weights, static_k=None, static_v=None)",
            attend);
  binder.op(kFunction,
            "_recurrent(mode, input, weights, hidden?, cell?, bidirectional, batch_first, dropout, "
            "batch_sizes?)",
            run_recurrent);
  binder.op(kFunction, "_recurrent_cell(mode, input, weights, hidden?, cell=None)", run_cell);
}

}  // namespace plait::python
