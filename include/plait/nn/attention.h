#pragma once

// Attention layers, with PyTorch's names for their parameters. They are made on the CPU in the
// default dtype; see `Module::to`.

#include <cstdint>
#include <functional>
#include <optional>
#include <vector>

#include "plait/nn/layers.h"
#include "plait/nn/module.h"
#include "plait/nn/sequence.h"
#include "plait/ops/attention.h"
#include "plait/ops/pointwise.h"

namespace plait::nn {

/// A bool mask is true where a query may not see a key; any other is added to the scores.
struct AttentionMasks {
  /// (L, S) or (N * num_heads, L, S).
  Tensor attn_mask{};
  /// (N, S).
  Tensor key_padding_mask{};
  /// A promise that `attn_mask` is the causal mask, so that it need not be read.
  bool is_causal = false;
};

/// The causal mask: minus infinity above the diagonal, and zero elsewhere.
Tensor generate_square_subsequent_mask(int64_t size, const TensorOptions& options = {});

struct MultiheadAttentionOptions {
  /// The probability of dropping each attention weight, in training.
  double dropout = 0;
  bool bias = true;
  /// Appends a learned key and value.
  bool add_bias_kv = false;
  /// Appends a key and a value of zeros.
  bool add_zero_attn = false;
  /// The widths of keys and values; by default `embed_dim`.
  std::optional<int64_t> kdim{};
  std::optional<int64_t> vdim{};
  /// Whether batches are (N, L, E) and not (L, N, E).
  bool batch_first = false;
};

/// Projects query, key and value, attends in each of `num_heads` heads, and projects back.
class MultiheadAttention : public Module {
 public:
  /// Which attention weights a call returns. Without any it is faster, and its memory is linear in
  /// the lengths.
  enum class Weights : uint8_t { None, Averaged, PerHead };

  MultiheadAttention(int64_t embed_dim, int64_t num_heads,
                     const MultiheadAttentionOptions& options = {});

  MultiHeadResult forward(const Tensor& query, const Tensor& key, const Tensor& value,
                          const AttentionMasks& masks = {}, Weights wanted = Weights::None) const;
  MultiHeadResult operator()(const Tensor& query, const Tensor& key, const Tensor& value,
                             const AttentionMasks& masks = {},
                             Weights wanted = Weights::None) const {
    return forward(query, key, value, masks, wanted);
  }

  /// Handles to the parameters.
  MultiHeadWeights weights() const;

 private:
  int64_t num_heads_;
  MultiheadAttentionOptions options_;
  /// The first members of MultiHeadWeights.
  std::vector<const Tensor*> own_weights_;

 public:
  Linear& out_proj;
};

struct TransformerLayerOptions {
  int64_t dim_feedforward = 2048;
  double dropout = 0.1;
  std::function<Tensor(const Tensor&)> activation = [](const Tensor& x) { return relu(x); };
  double layer_norm_eps = 1e-5;
  bool batch_first = false;
  /// Whether each norm comes before its block, and not after the residual sum.
  bool norm_first = false;
  bool bias = true;
};

/// Self-attention and a feed-forward network, each with a residual connection and a norm.
class TransformerEncoderLayer : public Layer {
 public:
  TransformerEncoderLayer(int64_t d_model, int64_t nhead, TransformerLayerOptions options = {});

  Tensor forward(const Tensor& src) override { return forward(src, {}); }
  Tensor forward(const Tensor& src, const AttentionMasks& masks);
  using Layer::operator();
  Tensor operator()(const Tensor& src, const AttentionMasks& masks) { return forward(src, masks); }

  MultiheadAttention& self_attn;
  Linear& linear1;
  Linear& linear2;
  LayerNorm& norm1;
  LayerNorm& norm2;

 private:
  TransformerLayerOptions options_;
};

/// An encoder layer that also attends to `memory`, the encoder's output.
class TransformerDecoderLayer : public Module {
 public:
  TransformerDecoderLayer(int64_t d_model, int64_t nhead, TransformerLayerOptions options = {});

  Tensor forward(const Tensor& tgt, const Tensor& memory, const AttentionMasks& tgt_masks = {},
                 const AttentionMasks& memory_masks = {});
  Tensor operator()(const Tensor& tgt, const Tensor& memory, const AttentionMasks& tgt_masks = {},
                    const AttentionMasks& memory_masks = {}) {
    return forward(tgt, memory, tgt_masks, memory_masks);
  }

  MultiheadAttention& self_attn;
  MultiheadAttention& multihead_attn;
  Linear& linear1;
  Linear& linear2;
  LayerNorm& norm1;
  LayerNorm& norm2;
  LayerNorm& norm3;

 private:
  TransformerLayerOptions options_;
};

}  // namespace plait::nn
