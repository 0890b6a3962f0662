#include "plait/nn/attention.h"

#include <limits>
#include <utility>

#include "core/check.h"
#include "nn/parameters.h"
#include "plait/ops/creation.h"
#include "plait/ops/diagonal.h"
#include "plait/ops/random.h"

namespace plait::nn {
namespace {

MultiheadAttention attention_of(int64_t d_model, int64_t nhead,
                                const TransformerLayerOptions& options) {
  PLAIT_CHECK_AS(ValueError, options.activation,
                 "TransformerLayerOptions: expected an activation, but got none");
  return {d_model,
          nhead,
          {.dropout = options.dropout, .bias = options.bias, .batch_first = options.batch_first}};
}

LayerNorm norm_of(int64_t d_model, const TransformerLayerOptions& options) {
  return LayerNorm(d_model, {.eps = options.layer_norm_eps, .bias = options.bias});
}

/// The blocks of a Transformer layer, each with its dropout, residual connection and norm.
struct Blocks {
  const TransformerLayerOptions& options;
  bool training;

  /// Attends to `memory`, or without one to `x` itself.
  Tensor attend(const Tensor& x, LayerNorm& norm, const MultiheadAttention& attention,
                const AttentionMasks& masks, const Tensor* memory = nullptr) const {
    return residual(x, norm, [&](const Tensor& query) {
      const Tensor& source = memory != nullptr ? *memory : query;
      return attention(query, source, source, masks).output;
    });
  }
  Tensor feed_forward(const Tensor& x, LayerNorm& norm, Linear& first, Linear& second) const {
    return residual(x, norm, [&](const Tensor& input) {
      return second(drop(options.activation(first(input))));
    });
  }

  Tensor drop(const Tensor& x) const { return dropout(x, options.dropout, training); }
  Tensor residual(const Tensor& x, LayerNorm& norm, const auto& block) const {
    return options.norm_first ? x + drop(block(norm(x))) : norm(x + drop(block(x)));
  }
};

}  // namespace

Tensor generate_square_subsequent_mask(int64_t size, const TensorOptions& options) {
  return triu(full({size, size}, -std::numeric_limits<double>::infinity(), options), 1);
}

MultiheadAttention::MultiheadAttention(int64_t embed_dim, int64_t num_heads,
                                       const MultiheadAttentionOptions& options)
    : num_heads_(num_heads),
      options_(options),
      own_weights_(register_parameters(*this, attention_shapes(embed_dim, num_heads, options))),
      out_proj(register_module("out_proj", Linear(embed_dim, embed_dim, {.bias = options.bias}))) {
  reset_attention(weights());
}

MultiHeadWeights MultiheadAttention::weights() const {
  const std::vector<const Tensor*>& own = own_weights_;
  return {*own[0], *own[1], *own[2],         *own[3],      *own[4],
          *own[5], *own[6], out_proj.weight, out_proj.bias};
}

MultiHeadResult MultiheadAttention::forward(const Tensor& query, const Tensor& key,
                                            const Tensor& value, const AttentionMasks& masks,
                                            Weights wanted) const {
  return multi_head_attention(query, key, value, weights(),
                              {.num_heads = num_heads_,
                               .batch_first = options_.batch_first,
                               .add_zero_attn = options_.add_zero_attn,
                               .dropout_p = training() ? options_.dropout : 0,
                               .key_padding_mask = masks.key_padding_mask,
                               .attn_mask = masks.attn_mask,
                               .is_causal = masks.is_causal,
                               .need_weights = wanted != Weights::None,
                               .average_attn_weights = wanted != Weights::PerHead});
}

TransformerEncoderLayer::TransformerEncoderLayer(int64_t d_model, int64_t nhead,
                                                 TransformerLayerOptions options)
    : self_attn(register_module("self_attn", attention_of(d_model, nhead, options))),
      linear1(register_module("linear1", Linear(d_model, options.dim_feedforward, {options.bias}))),
      linear2(register_module("linear2", Linear(options.dim_feedforward, d_model, {options.bias}))),
      norm1(register_module("norm1", norm_of(d_model, options))),
      norm2(register_module("norm2", norm_of(d_model, options))),
      options_(std::move(options)) {}

Tensor TransformerEncoderLayer::forward(const Tensor& src, const AttentionMasks& masks) {
  const Blocks blocks = {options_, training()};
  return blocks.feed_forward(blocks.attend(src, norm1, self_attn, masks), norm2, linear1, linear2);
}

TransformerDecoderLayer::TransformerDecoderLayer(int64_t d_model, int64_t nhead,
                                                 TransformerLayerOptions options)
    : self_attn(register_module("self_attn", attention_of(d_model, nhead, options))),
      multihead_attn(register_module("multihead_attn", attention_of(d_model, nhead, options))),
      linear1(register_module("linear1", Linear(d_model, options.dim_feedforward, {options.bias}))),
      linear2(register_module("linear2", Linear(options.dim_feedforward, d_model, {options.bias}))),
      norm1(register_module("norm1", norm_of(d_model, options))),
      norm2(register_module("norm2", norm_of(d_model, options))),
      norm3(register_module("norm3", norm_of(d_model, options))),
      options_(std::move(options)) {}

Tensor TransformerDecoderLayer::forward(const Tensor& tgt, const Tensor& memory,
                                        const AttentionMasks& tgt_masks,
                                        const AttentionMasks& memory_masks) {
  const Blocks blocks = {options_, training()};
  Tensor x = blocks.attend(tgt, norm1, self_attn, tgt_masks);
  x = blocks.attend(x, norm2, multihead_attn, memory_masks, &memory);
  return blocks.feed_forward(x, norm3, linear1, linear2);
}

}  // namespace plait::nn
