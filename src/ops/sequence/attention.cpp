#include "plait/ops/attention.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "core/dispatch.h"
#include "core/op.h"
#include "ops/attributes/attention.h"
#include "ops/kernel_rule.h"
#include "ops/random/sampler.h"
#include "ops/sequence/attention_mask.h"
#include "ops/transform_rules.h"
#include "plait/ops/join.h"
#include "plait/ops/pointwise.h"
#include "plait/ops/reduction.h"
#include "plait/ops/views.h"

namespace plait {
namespace {

constexpr std::string_view kOp = "scaled_dot_product_attention";
constexpr double kInfinity = std::numeric_limits<double>::infinity();

enum Input : uint8_t { kQuery, kKey, kValue, kMask, kResult, kStatistics, kGrad };

Dims batch_shape(const Tensor& matrices) {
  return {matrices.shape().begin(), matrices.shape().end() - 2};
}

Dims matrices_shape(Dims batch, int64_t rows, int64_t columns) {
  batch.push_back(rows);
  batch.push_back(columns);
  return batch;
}

/// Whether several query heads share each of the several heads of a tensor with this shape.
bool has_shared_heads(const Dims& shape, int64_t heads) {
  return shape.rank() > 2 && *(shape.end() - 3) > 1 && *(shape.end() - 3) < heads;
}

Dims result_batch(TensorSpan inputs) {
  Dims batch = batch_shape(inputs[kQuery]);
  for (const Input input : {kKey, kValue}) {
    Dims own = batch_shape(inputs[input]);
    if (!own.empty() && has_shared_heads(inputs[input].shape(), inputs[kQuery].size(-3))) {
      own.back() = 1;
    }
    batch = broadcast_shapes(kOp, batch, own);
  }
  return batch;
}

/// Attention in ops, which stores the weights.
class StoredAttention {
 public:
  StoredAttention(const AttentionAttributes& attributes, TensorSpan inputs)
      : dtype_(inputs[kQuery].dtype()),
        scale_(attributes.scale),
        batch_(result_batch(inputs)),
        query_(for_each_head(inputs[kQuery]) * scale_),
        key_(for_each_head(inputs[kKey])),
        value_(for_each_head(inputs[kValue])),
        mask_(inputs[kMask], attributes.is_causal, query_, key_) {
    const Tensor scores = mask_.scores(query_, key_);
    // Outputs of the forward pass are constants, which would lose the derivatives of a gradient.
    if (inputs.size() > kStatistics && !may_be_differentiated(scores) &&
        !may_be_differentiated(value_)) {
      result_ = inputs[kResult];
      weights_ =
          exp(scores - inputs[kStatistics].narrow(-1, 0, 1)) * inputs[kStatistics].narrow(-1, 1, 1);
    } else {
      weigh(scores);
    }
    if (attributes.has_dropout) {
      const Sampler sampler(attributes.keep, ResultSpec::contiguous(scores.shape(), DType::Bool));
      kept_ = apply_one(sampler, {scores.detach()}).to(scores.dtype()) * attributes.keep_scale;
    }
  }

  TensorList results() const {
    // A query's hidden weights are zero unless its others are NaN too. Their gradients are not.
    const Tensor weights = may_be_differentiated(weights_) ? mask_.visible(weights_) : weights_;
    return {mask_.sum_over_keys(dropped(weights), value_).to(dtype_), cat({peak_, share_}, -1)};
  }

  TensorList gradients(const Tensor& result_grad, bool wants_scores) const {
    const Tensor grad = result_grad.to(weights_.dtype());
    const Tensor weights_grad = dropped(mask_.products(grad, value_));
    const Tensor mean =
        (result_.defined() ? grad * result_ : weights_grad * weights_).sum(-1, true);
    const Tensor scores_grad = mask_.visible(weights_ * (weights_grad - mean));
    TensorList grads = {mask_.sum_over_keys(scores_grad, key_) * scale_,
                        mask_.sum_over_queries(scores_grad, query_),
                        mask_.sum_over_queries(mask_.visible(dropped(weights_)), grad)};
    if (wants_scores) grads.push_back(scores_grad);
    return grads;
  }

 private:
  void weigh(const Tensor& scores) {
    const Tensor constant = scores.detach();
    peak_ = scores.size(-1) == 0 ? constant.sum(-1, true) : constant.amax(-1, true);
    peak_ = masked_fill(peak_, peak_ == -kInfinity, 0);
    const Tensor powers = exp(scores - peak_);
    const Tensor total = powers.sum(-1, true);
    share_ = reciprocal(masked_fill(total, total == 0, kInfinity));
    weights_ = powers * share_;
  }

  Tensor for_each_head(const Tensor& input) const {
    Tensor matrices = input.to(compute_dtype(dtype_));
    if (!batch_.empty() && has_shared_heads(input.shape(), batch_.back())) {
      Dims shape = Dims::filled(input.dim() + 1, -1);
      *(shape.end() - 3) = batch_.back() / input.size(-3);
      matrices = matrices.unsqueeze(-3).expand(shape).flatten(-4, -3);
    }
    return matrices.expand(matrices_shape(batch_, -1, -1));
  }
  Tensor dropped(const Tensor& values) const { return kept_.defined() ? values * kept_ : values; }

  DType dtype_;
  double scale_;
  Dims batch_;
  Tensor query_;
  Tensor key_;
  Tensor value_;
  AttentionMask mask_;
  Tensor result_;
  Tensor peak_;
  Tensor share_;
  Tensor weights_;
  Tensor kept_;
};

/// With the order of `model`'s strides if its rows are contiguous, so that heads that were split
/// off by a transpose can be joined without a copy.
Layout layout_following(const Tensor& model, const Dims& shape) {
  const Layout layout{model.shape(), model.strides()};
  const bool follows = layout.shape == shape && model.stride(-1) == 1 && !layout.repeats_elements();
  return follows ? Layout::dense_like(shape, layout.strides) : Layout::contiguous(shape);
}

/// Whether all samples drop the same weights, which a kernel cannot do.
bool shares_dropout(const AttentionAttributes& attention, const Batch& batch) {
  return attention.has_dropout && !batch.draws_differently;
}

class AttentionBackward : public StructuredOp<AttentionBackward, AttentionBackwardAttributes> {
 public:
  using StructuredOp::StructuredOp;

  ResultSpecs infer(TensorSpan inputs) const override {
    const Dims batch = batch_shape(inputs[kResult]);
    const DType dtype = compute_dtype(inputs[kQuery].dtype());
    ResultSpecs specs;
    for (const Tensor& input : inputs.first(3)) {
      const Dims shape = matrices_shape(batch, input.size(-2), input.size(-1));
      specs.push_back({layout_following(input, shape), dtype});
    }
    if (attributes.wants_scores) {
      const Dims shape = matrices_shape(batch, inputs[kQuery].size(-2), inputs[kKey].size(-2));
      specs.push_back(ResultSpec::contiguous(shape, dtype));
    }
    return specs;
  }
  TensorList decompose(TensorSpan inputs) const override {
    return StoredAttention(attributes.forward, inputs)
        .gradients(inputs[kGrad], attributes.wants_scores);
  }
  Gradient gradient() const override { return Gradient::Decomposed; }

  TensorList vmap(const Batch& batch) const override {
    return shares_dropout(attributes.forward, batch) ? TensorList() : batch.through(*this);
  }
};

class Attention : public StructuredOp<Attention, AttentionAttributes> {
 public:
  using StructuredOp::StructuredOp;

  std::string_view name() const override { return kOp; }
  ResultSpecs infer(TensorSpan inputs) const override {
    const Tensor& query = inputs[kQuery];
    const Dims batch = result_batch(inputs);
    const Dims shape = matrices_shape(batch, query.size(-2), inputs[kValue].size(-1));
    // The cases in which PyTorch's result follows the query.
    const bool follows = query.dim() == 4 && !attributes.has_dropout;
    return {{follows ? layout_following(query, shape) : Layout::contiguous(shape), query.dtype()},
            ResultSpec::contiguous(matrices_shape(batch, query.size(-2), 2),
                                   compute_dtype(query.dtype()))};
  }
  TensorList decompose(TensorSpan inputs) const override {
    return StoredAttention(attributes, inputs).results();
  }

  Gradient gradient() const override { return Gradient::Defined; }
  void save(SaveRequest& request) const override {
    for (const Input input : {kQuery, kKey, kValue, kMask}) request.save_input(input);
    request.save_output(0);
    request.save_output(1);
  }
  TensorList backward(const BackwardContext& context) const override {
    TensorList grads = plait::apply(
        AttentionBackward({attributes, context.needs(kMask)}),
        {context.input(kQuery), context.input(kKey), context.input(kValue), context.input(kMask),
         context.output(0).detach(), context.output(1).detach(), context.grad()});
    for (const Input input : {kKey, kValue}) {
      const Dims& shape = context.input_shape(input);
      if (shape.rank() > 2 && has_shared_heads(shape, grads[input].size(-3))) {
        const int64_t heads = *(shape.end() - 3);
        grads[input] = unflatten(grads[input], -3, {heads, -1}).sum(-3);
      }
    }
    return grads;
  }

  TensorList vmap(const Batch& batch) const override {
    return shares_dropout(attributes, batch) ? TensorList() : batch.through(*this);
  }
};

void check_inputs(const Tensor& query, const Tensor& key, const Tensor& value, bool enable_gqa) {
  const int64_t least_rank = enable_gqa ? 3 : 2;
  PLAIT_CHECK(std::min({query.dim(), key.dim(), value.dim()}) >= least_rank &&
                  query.size(-1) == key.size(-1) && key.size(-2) == value.size(-2),
              "{}: expected query (..., L, E), key (..., S, E) and value (..., S, V) with at least "
              "{} dimensions, but got {}, {} and {}",
              kOp, least_rank, query.shape(), key.shape(), value.shape());
  PLAIT_CHECK(
      query.is_floating_point() && query.dtype() == key.dtype() && query.dtype() == value.dtype(),
      "{}: expected query, key and value of the same floating-point dtype, but got {}, {} "
      "and {}",
      kOp, query.dtype(), key.dtype(), value.dtype());
  for (const Tensor* shared : {&key, &value}) {
    if (!enable_gqa) {
      broadcast_shapes(kOp, batch_shape(query), batch_shape(*shared));
      continue;
    }
    const int64_t heads = shared->size(-3);
    PLAIT_CHECK(heads == query.size(-3) || (heads > 0 && query.size(-3) % heads == 0),
                "{}: expected key and value heads that divide the query's {}, but got {}", kOp,
                query.size(-3), heads);
  }
}

void check_mask(const Tensor& mask, const Dims& scores, DType dtype) {
  PLAIT_CHECK(
      mask.dtype() == DType::Bool || mask.dtype() == DType::Float32 || mask.dtype() == dtype,
      "{}: expected attn_mask of dtype bool, float32 or the query's {}, but got {}", kOp, dtype,
      mask.dtype());
  PLAIT_CHECK(broadcasts_to(mask.shape(), scores),
              "{}: expected attn_mask to broadcast to the scores' shape {}, but got {}", kOp,
              scores, mask.shape());
}

/// Checks the operands that both passes take, and returns the forward pass's results.
ResultSpecs check_operands(const AttentionAttributes& attention, const Operands& given) {
  const Tensor& query = given.any(kQuery, 2);
  for (const Input input : {kQuery, kKey, kValue}) {
    given.expect(given.any(input, query.dim(), query.dim()).numel() > 0, "no empty operand");
  }
  const Tensor& key = given.any(kKey);
  const Tensor& value = given.any(kValue);
  const auto is_shared = [&](const Tensor& matrices) {
    return query.dim() > 2 && has_shared_heads(matrices.shape(), query.size(-3));
  };
  check_inputs(query, key, value, is_shared(key) || is_shared(value));
  if (given.optional(kMask).defined()) {
    check_mask(given.any(kMask, query.dim()),
               matrices_shape(result_batch(given.inputs()), query.size(-2), key.size(-2)),
               query.dtype());
  }
  check_draws(attention.keep, {}, given);
  return Attention(attention).infer(given.inputs());
}

const KernelRule kForward(+[](const AttentionAttributes& attention, const Operands& given) {
  check_operands(attention, given);
  return Attention(attention);
});

const KernelRule kBackward(+[](const AttentionBackwardAttributes& backward, const Operands& given) {
  const ResultSpecs results = check_operands(backward.forward, given);
  given.shaped(kResult, results[0].layout.shape);
  given.shaped(kStatistics, results[1].layout.shape);
  given.shaped(kGrad, results[0].layout.shape);
  return AttentionBackward(backward);
});

}  // namespace

Tensor scaled_dot_product_attention_uncast(const Tensor& query, const Tensor& key,
                                           const Tensor& value, const AttentionOptions& options) {
  check_inputs(query, key, value, options.enable_gqa);
  check_probability(kOp, options.dropout_p);
  const int64_t rank = std::max({query.dim(), key.dim(), value.dim()});
  TensorList inputs = {query, key, value, options.attn_mask};
  for (Tensor& input : inputs) {
    while (input.defined() && input.dim() < rank) input = input.unsqueeze(0);
  }
  const Dims batch = result_batch(inputs);
  if (options.attn_mask.defined()) {
    check_mask(options.attn_mask, matrices_shape(batch, query.size(-2), key.size(-2)),
               query.dtype());
  }

  AttentionAttributes attributes{
      .scale = options.scale.value_or(1 / std::sqrt(static_cast<double>(query.size(-1)))),
      .is_causal = options.is_causal};
  if (const double p = options.dropout_p; p > 0) {
    attributes.has_dropout = true;
    attributes.keep = {stream_for(query, default_generator()), bernoulli_threshold(1 - p)};
    attributes.keep_scale = p == 1 ? 0 : 1 / (1 - p);
  }
  if (query.numel() == 0 || key.numel() == 0 || value.numel() == 0) {
    return StoredAttention(attributes, inputs).results()[0];
  }
  return plait::apply(Attention(attributes), inputs)[0];
}

}  // namespace plait
