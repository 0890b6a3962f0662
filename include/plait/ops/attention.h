#pragma once

#include <cstdint>
#include <optional>

#include "plait/schema.h"
#include "plait/tensor.h"

namespace plait {

struct AttentionOptions {
  /// Broadcasts to (..., L, S). A bool mask is true where a query may see a key; any other is
  /// added to the scores, and hides a key with minus infinity.
  Tensor attn_mask{};
  /// The probability of dropping each weight.
  double dropout_p = 0;
  /// Whether query i sees only the keys up to i.
  bool is_causal = false;
  /// The factor on the scores; by default 1 / sqrt(E).
  std::optional<double> scale{};
  /// Lets runs of query heads, in dimension -3, share one head of the keys and values.
  bool enable_gqa = false;
};

/// softmax(query key^T * scale + mask) value, for shapes (..., L, E), (..., S, E) and (..., S, V).
/// `scale` is by default 1 / sqrt(E), and a bool mask is true where a query may see a key.
///
/// A query that sees no key gives zeros. Nothing passes between a query and a key that is hidden
/// from it, not even NaN. The (L, S) weights are never stored, except for the gradient of a mask
/// and for second derivatives.
PLAIT_OP(functional, autocast(Half),
         "scaled_dot_product_attention(query, key, value, attn_mask=None, dropout_p=0.0, "
         "is_causal=False, *, scale=None, enable_gqa=False)")
Tensor scaled_dot_product_attention(const Tensor& query, const Tensor& key, const Tensor& value,
                                    const AttentionOptions& options = {});

struct MultiHeadWeights {
  /// The (3 E, E) projections of query, key and value. If it is undefined, the next three are used.
  Tensor in_proj_weight{};
  Tensor q_proj_weight{};
  Tensor k_proj_weight{};
  Tensor v_proj_weight{};
  Tensor in_proj_bias{};
  /// One more projected key and value, each of shape (1, 1, E).
  Tensor bias_k{};
  Tensor bias_v{};
  Tensor out_proj_weight{};
  Tensor out_proj_bias{};
};

/// Here a bool mask is true where a query may *not* see a key.
struct MultiHeadOptions {
  int64_t num_heads = 1;
  /// Whether batches are (N, L, E) and not (L, N, E).
  bool batch_first = false;
  /// Appends a key and a value of zeros.
  bool add_zero_attn = false;
  double dropout_p = 0;
  /// (N, S).
  Tensor key_padding_mask{};
  /// (L, S) or (N * num_heads, L, S).
  Tensor attn_mask{};
  /// A promise that `attn_mask` is the causal mask, so that it need not be read.
  bool is_causal = false;
  bool need_weights = false;
  bool average_attn_weights = true;
  /// (N * num_heads, S, E / num_heads), in place of the projected keys and values.
  Tensor static_k{};
  Tensor static_v{};
};

struct MultiHeadResult {
  Tensor output;
  /// With `need_weights`: (N, L, S), or (N, num_heads, L, S) if they are not averaged.
  Tensor weights;
};

/// Projects its inputs, attends in each head, and projects the joined heads. Inputs without a
/// batch dimension give results without one.
MultiHeadResult multi_head_attention(const Tensor& query, const Tensor& key, const Tensor& value,
                                     const MultiHeadWeights& weights,
                                     const MultiHeadOptions& options);

}  // namespace plait
