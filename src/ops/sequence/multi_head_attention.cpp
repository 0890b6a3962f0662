#include <array>
#include <cmath>
#include <limits>

#include "core/check.h"
#include "ops/sequence/attention_mask.h"
#include "plait/grad_mode.h"
#include "plait/ops/attention.h"
#include "plait/ops/creation.h"
#include "plait/ops/join.h"
#include "plait/ops/matmul.h"
#include "plait/ops/pointwise.h"
#include "plait/ops/random.h"
#include "plait/ops/reduction.h"
#include "plait/ops/softmax.h"
#include "plait/ops/views.h"

namespace plait {
namespace {

constexpr std::string_view kOp = "multi_head_attention";
constexpr double kHidden = -std::numeric_limits<double>::infinity();

/// The projected query, key and value. An input that serves as several is read once.
std::vector<Tensor> project(const Tensor& query, const Tensor& key, const Tensor& value,
                            const MultiHeadWeights& weights) {
  const int64_t width = query.size(-1);
  const Tensor& joined = weights.in_proj_weight;
  const Tensor& bias = weights.in_proj_bias;
  PLAIT_CHECK(!bias.defined() || bias.shape() == Dims(3 * width),
              "{}: expected in_proj_bias of shape [{}], but got {}", kOp, 3 * width, bias.shape());
  PLAIT_CHECK(!joined.defined() || (joined.shape() == Dims{3 * width, width}),
              "{}: expected in_proj_weight of shape [{}, {}], but got {}", kOp, 3 * width, width,
              joined.shape());
  if (joined.defined() && query.is_same(key) && key.is_same(value)) {
    return chunk(linear(query, joined, bias), 3, -1);
  }
  const std::array inputs = {query, key, value};
  const std::vector<Tensor> matrices =
      joined.defined()
          ? chunk(joined, 3)
          : std::vector{weights.q_proj_weight, weights.k_proj_weight, weights.v_proj_weight};
  const std::vector<Tensor> biases = bias.defined() ? chunk(bias, 3) : std::vector<Tensor>(3);
  std::vector<Tensor> projected;
  for (size_t i = 0; i < inputs.size(); ++i) {
    PLAIT_CHECK(matrices[i].defined(),
                "{}: expected in_proj_weight or three separate weights, but got None", kOp);
    PLAIT_CHECK((matrices[i].shape() == Dims{width, inputs[i].size(-1)}),
                "{}: expected a projection of shape [{}, {}], but got {}", kOp, width,
                inputs[i].size(-1), matrices[i].shape());
    projected.push_back(linear(inputs[i], matrices[i], biases[i]));
  }
  return projected;
}

/// Where a mask hides; undefined if it is about to be refused, or is one for static keys.
Tensor hidden_by(const Tensor& mask, const Dims& shape) {
  if (!mask.defined() || mask.shape() != shape) return {};
  if (mask.is_floating_point()) return mask == kHidden;
  return mask.dtype() == DType::Bool ? mask : Tensor();
}

/// The keys that no query sees, as flags that broadcast to `key`; undefined if there can be none.
Tensor unseen_keys(const Tensor& query, const Tensor& key, const MultiHeadOptions& options,
                   bool is_causal) {
  const bool is_batched = key.dim() == 3;
  const int64_t along = is_batched && options.batch_first ? 1 : 0;
  const int64_t batch = is_batched ? key.size(1 - along) : 1;
  const int64_t queries = query.size(along);
  const int64_t keys = key.size(along);
  const int64_t heads = options.num_heads;
  Tensor unseen;
  if (is_causal) {
    if (keys > queries) unseen = arange(keys, {DType::Int64, key.device()}) >= queries;
  } else if (const Tensor shared = hidden_by(options.attn_mask, {queries, keys});
             shared.defined()) {
    unseen = all(shared, 0);
  } else if (const Tensor separate = hidden_by(options.attn_mask, {batch * heads, queries, keys});
             separate.defined()) {
    unseen = all(unflatten(all(separate, 1), 0, {batch, heads}), 1);
  }
  const Tensor padding =
      hidden_by(options.key_padding_mask, is_batched ? Dims{batch, keys} : Dims(keys));
  if (padding.defined()) unseen = unseen.defined() ? logical_or(unseen, padding) : padding;
  if (!unseen.defined()) return {};
  if (!is_batched) return unseen.reshape({keys, 1});
  unseen = unseen.expand({batch, keys});
  return (options.batch_first ? unseen : unseen.transpose(0, 1)).unsqueeze(-1);
}

/// Keys or values of shape (N, heads, S, E / heads), with what the options replace or append.
Tensor extended(Tensor heads, const Tensor& fixed, const Tensor& bias, bool add_zeros) {
  const Dims one_more = {heads.size(0), heads.size(1), 1, heads.size(3)};
  if (fixed.defined()) {
    PLAIT_CHECK(!bias.defined(), "{}: expected no bias beside a static key or value", kOp);
    PLAIT_CHECK(fixed.dim() == 3 && fixed.size(0) == one_more[0] * one_more[1] &&
                    fixed.size(2) == one_more[3],
                "{}: expected a static key or value of shape [{}, S, {}], but got {}", kOp,
                one_more[0] * one_more[1], one_more[3], fixed.shape());
    heads = unflatten(fixed, 0, {one_more[0], one_more[1]});
  }
  if (bias.defined()) {
    const Tensor row = bias.reshape({1, one_more[1], 1, one_more[3]}).to(heads.dtype());
    heads = cat({heads, row.expand(one_more)}, 2);
  }
  return add_zeros ? cat({heads, zeros(one_more, heads.options())}, 2) : heads;
}

/// As a term of the scores.
Tensor additive(std::string_view name, const Tensor& mask, const Tensor& query) {
  if (mask.is_floating_point()) return mask.to(query.dtype());
  PLAIT_CHECK(mask.dtype() == DType::Bool, "{}: expected a bool or floating-point {}, but got {}",
              kOp, name, mask.dtype());
  return where(mask, kHidden, zeros({}, query.options()));
}

/// Both masks as one term of the scores of `query`, which is in heads; undefined if there is none.
Tensor merged_mask(const MultiHeadOptions& options, const Tensor& query, int64_t keys,
                   bool is_batched, bool skips_attn_mask) {
  const int64_t batch = query.size(0);
  Tensor merged;
  if (const Tensor& mask = options.attn_mask; mask.defined()) {
    const Dims shared = {query.size(2), keys};
    const Dims separate = {batch * query.size(1), query.size(2), keys};
    PLAIT_CHECK(mask.shape() == shared || mask.shape() == separate,
                "{}: expected attn_mask of shape {} or {}, but got {}", kOp, shared, separate,
                mask.shape());
    if (!skips_attn_mask) {
      merged = additive("attn_mask", mask, query);
      if (mask.dim() == 3) merged = unflatten(merged, 0, {batch, query.size(1)});
    }
  }
  if (const Tensor& mask = options.key_padding_mask; mask.defined()) {
    const Dims shape = is_batched ? Dims{batch, keys} : Dims(keys);
    PLAIT_CHECK(mask.shape() == shape, "{}: expected key_padding_mask of shape {}, but got {}", kOp,
                shape, mask.shape());
    const Tensor term = additive("key_padding_mask", mask, query).reshape({batch, 1, 1, keys});
    merged = merged.defined() ? merged + term : term;
  }
  return merged;
}

void check_inputs(const Tensor& query, const Tensor& key, const Tensor& value,
                  const MultiHeadWeights& weights, const MultiHeadOptions& options) {
  const int64_t rank = query.dim();
  const int64_t batch_dim = options.batch_first ? 0 : 1;
  PLAIT_CHECK((rank == 2 || rank == 3) && key.dim() == rank && value.dim() == rank &&
                  key.size(0) == value.size(0) &&
                  (rank == 2 ||
                   (key.size(1) == value.size(1) && query.size(batch_dim) == key.size(batch_dim))),
              "{}: expected 2-D or 3-D inputs of one batch size, with as many keys as values, but "
              "got query {}, key {} and value {}",
              kOp, query.shape(), key.shape(), value.shape());
  PLAIT_CHECK(
      options.num_heads > 0 && query.size(-1) > 0 && query.size(-1) % options.num_heads == 0,
      "{}: expected a positive width that is divisible by num_heads, but got {} and {}", kOp,
      query.size(-1), options.num_heads);
  PLAIT_CHECK(weights.bias_k.defined() == weights.bias_v.defined(),
              "{}: expected both bias_k and bias_v or neither, but got one", kOp);
  PLAIT_CHECK(!options.is_causal || options.attn_mask.defined(),
              "{}: expected attn_mask with the is_causal hint, but got None", kOp);
}

}  // namespace

MultiHeadResult multi_head_attention(const Tensor& query, const Tensor& key, const Tensor& value,
                                     const MultiHeadWeights& weights,
                                     const MultiHeadOptions& options) {
  check_inputs(query, key, value, weights, options);
  const bool is_batched = query.dim() == 3;
  const bool batch_first = options.batch_first || !is_batched;
  const int64_t head_width = query.size(-1) / options.num_heads;
  // Every query sees the appended keys, which a causal mask would hide.
  const int64_t appended = int64_t{weights.bias_k.defined()} + int64_t{options.add_zero_attn};
  const bool is_causal = options.is_causal && !options.need_weights && appended == 0;

  // An unseen key's gradient is zero, but the projection's gradient multiplies that by whatever the
  // key holds. An input that is also the query stays as it is, since all of its values count.
  const bool clears = is_grad_enabled() && !(query.is_same(key) && query.is_same(value));
  const Tensor unseen = clears ? unseen_keys(query, key, options, is_causal) : Tensor();
  const auto cleared = [&](const Tensor& input) {
    return unseen.defined() && !input.is_same(query) ? where(unseen, 0, input) : input;
  };
  const Tensor own_key = cleared(key);
  const Tensor own_value = value.is_same(key) ? own_key : cleared(value);
  std::vector<Tensor> heads = project(query, own_key, own_value, weights);
  for (Tensor& tensor : heads) {
    tensor =
        unflatten(is_batched ? tensor : tensor.unsqueeze(0), -1, {options.num_heads, head_width})
            .permute(batch_first ? Dims{0, 2, 1, 3} : Dims{1, 2, 0, 3});
  }
  const Tensor& queries = heads[0];
  const Tensor keys = extended(heads[1], options.static_k, weights.bias_k, options.add_zero_attn);
  const Tensor values = extended(heads[2], options.static_v, weights.bias_v, options.add_zero_attn);

  Tensor mask = merged_mask(options, queries, keys.size(2) - appended, is_batched, is_causal);
  if (mask.defined() && appended > 0) {
    Dims shape = mask.shape();
    shape.back() = appended;
    mask = cat({mask, zeros(shape, mask.options())}, -1);
  }

  MultiHeadResult result;
  Tensor attended;
  if (options.need_weights) {
    const double scale = 1 / std::sqrt(static_cast<double>(head_width));
    const AttentionMask pairs(mask, false, queries, keys);
    // The softmax is NaN for a query that sees no key, and all of that is hidden.
    const Tensor shares =
        dropout(pairs.visible(softmax(pairs.scores(queries * scale, keys), -1)), options.dropout_p);
    attended = pairs.sum_over_keys(shares, values);
    result.weights = options.average_attn_weights ? shares.mean(1) : shares;
    if (!is_batched) result.weights = result.weights.squeeze(0);
  } else {
    attended = scaled_dot_product_attention(
        queries, keys, values,
        {.attn_mask = mask, .dropout_p = options.dropout_p, .is_causal = is_causal});
  }
  const Tensor joined =
      attended.permute(batch_first ? Dims{0, 2, 1, 3} : Dims{2, 0, 1, 3}).reshape(query.shape());
  result.output = linear(joined, weights.out_proj_weight, weights.out_proj_bias);
  return result;
}

}  // namespace plait
