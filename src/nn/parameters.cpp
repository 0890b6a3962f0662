#include "nn/parameters.h"

#include <algorithm>
#include <cmath>

#include "core/check.h"
#include "plait/nn/init.h"
#include "plait/ops/creation.h"

namespace plait::nn {
namespace {

/// Small multiples of sizes up to this cannot overflow, and no tensor is as large.
constexpr int64_t kLargestSize = int64_t{1} << 56;

std::optional<Dims> shape_if(bool wanted, Dims shape) {
  return wanted ? std::optional(std::move(shape)) : std::nullopt;
}

}  // namespace

std::vector<const Tensor*> register_parameters(Module& module, const ParameterShapes& shapes) {
  std::vector<const Tensor*> slots;
  for (const auto& [name, shape] : shapes) {
    slots.push_back(&module.register_parameter(name, shape ? empty(*shape) : Tensor()));
  }
  return slots;
}

Dims conv_weight_shape(std::string_view layer, int64_t in_channels, int64_t out_channels,
                       const Dims& kernel_size, int64_t groups, bool transposed) {
  PLAIT_CHECK_AS(ValueError, groups > 0 && in_channels % groups == 0 && out_channels % groups == 0,
                 "{}: expected channels that are divisible by positive groups, but got "
                 "in_channels={}, out_channels={}, groups={}",
                 layer, in_channels, out_channels, groups);
  Dims shape = transposed ? Dims{in_channels, out_channels / groups}
                          : Dims{out_channels, in_channels / groups};
  shape.append(kernel_size.begin(), kernel_size.end());
  return shape;
}

void check_same_padding(std::string_view layer, const Dims& stride) {
  PLAIT_CHECK_AS(ValueError, std::ranges::all_of(stride, [](int64_t step) { return step == 1; }),
                 "{}: expected stride 1 with padding 'same', but got {}", layer, stride);
}

void check_group_norm(int64_t num_groups, int64_t num_channels) {
  PLAIT_CHECK_AS(ValueError, num_groups > 0 && num_channels % num_groups == 0,
                 "GroupNorm: expected num_channels that are divisible by a positive num_groups, "
                 "but got {} and {}",
                 num_channels, num_groups);
}

int64_t padding_row(std::string_view layer, int64_t num_embeddings, int64_t padding_idx) {
  const int64_t rows = std::max<int64_t>(num_embeddings, 0);
  PLAIT_CHECK_AS(ValueError, padding_idx >= -rows && padding_idx < rows,
                 "{}: expected a padding_idx in [{}, {}), but got {}", layer, -rows, rows,
                 padding_idx);
  return padding_idx < 0 ? padding_idx + rows : padding_idx;
}

void reset_embedding(const Tensor& weight, std::optional<int64_t> padding_idx) {
  init::normal_(weight);
  if (padding_idx) init::constant_(weight.detach()[*padding_idx], 0);
}

ParameterShapes recurrent_shapes(std::string_view layer, CellKind kind, int64_t input_size,
                                 int64_t hidden_size, const RecurrentOptions& options) {
  const int64_t proj_size = options.proj_size;
  PLAIT_CHECK_AS(ValueError, std::min({input_size, hidden_size, options.num_layers}) > 0,
                 "{}: expected a positive input_size, hidden_size and num_layers, but got {}, {} "
                 "and {}",
                 layer, input_size, hidden_size, options.num_layers);
  PLAIT_CHECK(std::max(hidden_size, options.num_layers) <= kLargestSize,
              "{}: a hidden_size of {} in {} layers is too large", layer, hidden_size,
              options.num_layers);
  PLAIT_CHECK_AS(ValueError, options.dropout >= 0 && options.dropout <= 1,
                 "{}: expected a dropout between 0 and 1, but got {}", layer, options.dropout);
  PLAIT_CHECK_AS(ValueError,
                 proj_size >= 0 && proj_size < (kind == CellKind::LSTM ? hidden_size : 1),
                 "{}: expected a proj_size of 0 or, in an LSTM, below hidden_size {}, but got {}",
                 layer, hidden_size, proj_size);
  const int64_t directions = options.bidirectional ? 2 : 1;
  const int64_t width = proj_size > 0 ? proj_size : hidden_size;
  const int64_t rows = gate_count(kind) * hidden_size;
  ParameterShapes shapes;
  // This fails at once for an impossible count.
  shapes.reserve(static_cast<size_t>(5 * directions * options.num_layers));
  for (int64_t i = 0; i < options.num_layers * directions; ++i) {
    const auto add = [&](std::string_view name, const Dims& shape, bool wanted) {
      shapes.emplace_back(
          fmt::format("{}_l{}{}", name, i / directions, i % directions == 1 ? "_reverse" : ""),
          shape_if(wanted, shape));
    };
    add("weight_ih", {rows, i < directions ? input_size : directions * width}, true);
    add("weight_hh", {rows, width}, true);
    add("bias_ih", rows, options.bias);
    add("bias_hh", rows, options.bias);
    add("weight_hr", {proj_size, hidden_size}, proj_size > 0);
  }
  return shapes;
}

void reset_recurrent(std::span<const Tensor> parameters, int64_t hidden_size) {
  const double bound = std::pow(static_cast<double>(hidden_size), -0.5);
  for (const Tensor& parameter : parameters) init::uniform_(parameter, -bound, bound);
}

ParameterShapes attention_shapes(int64_t embed_dim, int64_t num_heads,
                                 const MultiheadAttentionOptions& options) {
  PLAIT_CHECK_AS(ValueError, embed_dim > 0 && num_heads > 0 && embed_dim % num_heads == 0,
                 "MultiheadAttention: expected a positive embed_dim that is divisible by a "
                 "positive num_heads, but got {} and {}",
                 embed_dim, num_heads);
  PLAIT_CHECK(embed_dim <= kLargestSize, "MultiheadAttention: an embed_dim of {} is too large",
              embed_dim);
  const int64_t kdim = options.kdim.value_or(embed_dim);
  const int64_t vdim = options.vdim.value_or(embed_dim);
  const bool is_joined = kdim == embed_dim && vdim == embed_dim;
  return {{"in_proj_weight", shape_if(is_joined, {3 * embed_dim, embed_dim})},
          {"q_proj_weight", shape_if(!is_joined, {embed_dim, embed_dim})},
          {"k_proj_weight", shape_if(!is_joined, {embed_dim, kdim})},
          {"v_proj_weight", shape_if(!is_joined, {embed_dim, vdim})},
          {"in_proj_bias", shape_if(options.bias, 3 * embed_dim)},
          {"bias_k", shape_if(options.add_bias_kv, {1, 1, embed_dim})},
          {"bias_v", shape_if(options.add_bias_kv, {1, 1, embed_dim})}};
}

void reset_attention(const MultiHeadWeights& weights) {
  for (const Tensor& weight : {weights.in_proj_weight, weights.q_proj_weight, weights.k_proj_weight,
                               weights.v_proj_weight}) {
    if (weight.defined()) init::xavier_uniform_(weight);
  }
  for (const Tensor& bias : {weights.in_proj_bias, weights.out_proj_bias}) {
    if (bias.defined()) init::constant_(bias, 0);
  }
  for (const Tensor& extra : {weights.bias_k, weights.bias_v}) {
    if (extra.defined()) init::xavier_normal_(extra);
  }
}

}  // namespace plait::nn
