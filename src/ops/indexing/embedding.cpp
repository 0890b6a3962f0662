#include "plait/ops/embedding.h"

#include "core/deferral.h"
#include "core/dispatch.h"
#include "core/interceptor.h"
#include "core/sound_indices.h"
#include "ops/attributes/embedding.h"
#include "ops/indexing/run_numbers.h"
#include "ops/indexing/selection.h"
#include "ops/indexing/used_rows.h"
#include "ops/kernel_rule.h"
#include "ops/transform_rules.h"
#include "ops/value_checks.h"
#include "plait/grad_mode.h"
#include "plait/ops/creation.h"
#include "plait/ops/distance.h"
#include "plait/ops/indexing.h"
#include "plait/ops/join.h"
#include "plait/ops/pointwise.h"
#include "plait/ops/reduction.h"
#include "plait/ops/search.h"
#include "plait/ops/views.h"

namespace plait {
namespace {

Tensor count_uses(const Tensor& indices, int64_t rows) {
  return Selection::of_slices({"embedding"}, {rows}, {0}, {indices})
      .scatter_into_zeros({rows}, ones({}, {DType::Int64, indices.device()}), Combine::Add);
}

/// A gather of rows, whose gradient has the options of an embedding.
class Embedding final : public StructuredOp<Embedding, GatherAttributes> {
 public:
  Embedding(const IndexMap& map, std::optional<int64_t> padding, bool scales,
            std::optional<std::weak_ptr<SpareGradients>> sparse = {})
      : StructuredOp({map}), padding_(padding), scales_(scales), sparse_(std::move(sparse)) {}

  std::string_view name() const override { return "embedding"; }
  ResultSpecs infer(TensorSpan inputs) const override {
    check_shape(name(), attributes.map.shape);
    return {ResultSpec::contiguous(attributes.map.shape, inputs[0].dtype())};
  }
  TensorList lower(const OpCall& call) const override {
    return {Selection{attributes.map, {call.inputs[1]}}.gather(call.inputs[0])};
  }

  Gradient gradient() const override { return Gradient::Defined; }
  void save(SaveRequest& request) const override { request.save_input(1); }
  TensorList backward(const BackwardContext& context) const override {
    const SoundIndices as_the_forward_pass_has_checked;
    const Dims& shape = context.input_shape(0);
    const Tensor indices = context.input(1);
    const Tensor grad = context.grad();
    if (sparse_ && can_note_rows(grad) && can_note_rows(indices)) {
      return {noted_gradient(shape, indices, grad)};
    }
    Tensor sums =
        Selection{attributes.map, {indices}}.scatter_into_zeros(shape, grad, Combine::Add);
    if (scales_) sums = sums / unsqueeze(clamp_min(count_uses(indices, shape[0]), 1), 1);
    if (padding_) sums[*padding_].zero_();
    return {sums};
  }

  TensorList jvp(const Tangents& tangents) const override { return tangents.linear(*this); }
  TensorList vmap(const Batch& batch) const override {
    // Each sample counts the uses of a row for itself.
    if (batch.is_batched[0] || scales_) return {};
    const auto [map, indices] = Selection::of_batch(attributes.map, batch, 1, false);
    return plait::apply(Embedding(map, padding_, false), {batch.inputs[0], indices[0]});
  }

  std::optional<IndexChecks> index_checks(TensorSpan inputs) const override {
    return checks_of(attributes.map, inputs);
  }

 private:
  Tensor noted_gradient(const Dims& shape, const Tensor& indices, const Tensor& grad) const {
    const Eagerly as_the_rows_depend_on_values;
    Tensor sums = blank_gradient(*sparse_, shape, grad.options());
    Selection{attributes.map, {indices}}.scatter_in_place(sums, grad, Combine::Add);
    const Unique used = unique(indices.to(DType::Int64), {.return_counts = scales_});
    if (scales_) {
      index_copy_(sums, 0, used.values,
                  index_select(sums, 0, used.values) / unsqueeze(used.counts, 1));
    }
    if (padding_) sums[*padding_].zero_();
    note_rows(sums, padding_ ? masked_select(used.values, used.values != *padding_) : used.values);
    return sums;
  }

  std::optional<int64_t> padding_;
  bool scales_;
  /// Set for a sparse gradient.
  std::optional<std::weak_ptr<SpareGradients>> sparse_;
};

std::optional<int64_t> padding_row(const Tensor& weight, const EmbeddingOptions& options) {
  if (!options.padding_idx) return {};
  const int64_t rows = weight.size(0);
  const int64_t row = *options.padding_idx;
  PLAIT_CHECK_AS(ValueError, row >= -rows && row < rows,
                 "embedding: expected a padding_idx in [{}, {}), but got {}", -rows, rows, row);
  return row < 0 ? row + rows : row;
}

/// Repeated indices write the same row.
void limit_norms(const Selection& selection, const Tensor& weight, double max_norm, double p) {
  const NoGrad no_grad;
  const Tensor rows = selection.gather(weight).to(compute_dtype(weight.dtype()));
  if (rows.numel() == 0) return;
  const Tensor norms = vector_norm(rows, p, -1, true);
  const Tensor scale = where(norms > max_norm, max_norm / (norms + 1e-7), 1);
  selection.scatter_in_place(weight, (rows * scale).to(weight.dtype()), Combine::Overwrite);
}

void check_offsets(const Tensor& offsets, int64_t length, bool include_last) {
  PLAIT_CHECK_AS(ValueError, offsets.defined() && offsets.dim() == 1,
                 "embedding_bag: expected a vector of offsets for a 1-D input");
  PLAIT_CHECK(is_index_dtype(offsets.dtype()),
              "embedding_bag: expected int32 or int64 offsets, but got {}", offsets.dtype());
  PLAIT_CHECK(!include_last || offsets.numel() > 0,
              "embedding_bag: expected at least one offset with include_last_offset, but got none");
  if (offsets.numel() == 0) return;
  require((offsets[0] == 0) & (offsets[-1] <= length) &
              all(slice(offsets, 0, 1) >= slice(offsets, 0, 0, -1)),
          {fmt::format(
              "embedding_bag: expected offsets that ascend from 0 to at most {}, but got others, "
              "from {{}} to {{}}",
              length)},
          {offsets[0], offsets[-1]});
}

/// Checks the arguments of a look-up and applies `max_norm`. Returns the rows that are looked up.
Selection prepare(const Tensor& input, const Tensor& weight, const EmbeddingOptions& options) {
  PLAIT_CHECK(weight.dim() == 2, "embedding: expected a matrix as weight, but got shape {}",
              weight.shape());
  PLAIT_CHECK(is_index_dtype(input.dtype()),
              "embedding: expected int32 or int64 indices, but got {}", input.dtype());
  PLAIT_CHECK_AS(IndexError, weight.size(0) != 0 || input.numel() == 0,
                 "embedding: every index is out of bounds for a weight without rows");
  padding_row(weight, options);
  Selection selection = Selection::of_slices({"embedding"}, weight.shape(), {0}, {input});
  if (options.max_norm) {
    PLAIT_CHECK(weight.is_floating_point(),
                "embedding: expected a floating-point weight for max_norm, but got {}",
                weight.dtype());
    limit_norms(selection, weight, *options.max_norm, options.norm_type);
  }
  return selection;
}

/// Looks up all rows and then reduces them. The inputs are those of BagSumAttributes.
Tensor reduce_rows(TensorSpan inputs, BagMode mode, const EmbeddingOptions& lookup) {
  const Tensor &weight = inputs[0], &indices = inputs[1], &bounds = inputs[2], &factors = inputs[3];
  Tensor rows = embedding(indices, weight, lookup).to(compute_dtype(weight.dtype()));
  if (factors.defined()) rows = rows * unsqueeze(factors, 1).to(rows.dtype());
  // Indices that belong to no bag go to one more, which is dropped.
  const int64_t count = bounds.numel() - 1;
  Tensor bags = run_numbers(slice(bounds, 0, 1), indices.numel());
  if (lookup.padding_idx) bags = masked_fill(bags, indices == *lookup.padding_idx, count);
  const Dims shape = {count + 1, weight.size(1)};
  const Selection selection = Selection::of_slices({"embedding_bag"}, shape, {0}, {bags});
  Tensor result = mode == BagMode::Max ? selection.reduce(zeros(shape, rows.options()), rows,
                                                          ScatterReduction::Amax, false)
                                       : selection.scatter_into_zeros(shape, rows, Combine::Add);
  if (mode == BagMode::Mean)
    result = result / unsqueeze(clamp_min(count_uses(bags, count + 1), 1), 1);
  return narrow(result, 0, 0, count).to(weight.dtype());
}

/// Never stores the rows that it adds.
class BagSum final : public StructuredOp<BagSum, BagSumAttributes> {
 public:
  BagSum(BagMode mode, const EmbeddingOptions& lookup)
      : StructuredOp({lookup.padding_idx, mode == BagMode::Mean}), lookup_(lookup) {}

  ResultSpecs infer(TensorSpan inputs) const override {
    const Dims shape = {inputs[2].numel() - 1, inputs[0].size(1)};
    check_shape(name(), shape);
    return {ResultSpec::contiguous(shape, inputs[0].dtype())};
  }
  TensorList decompose(TensorSpan inputs) const override {
    return {reduce_rows(inputs, attributes.mean ? BagMode::Mean : BagMode::Sum, lookup_)};
  }
  Gradient gradient() const override { return Gradient::Decomposed; }

 private:
  EmbeddingOptions lookup_;
};

const KernelRule kRule(+[](const BagSumAttributes& bags, const Operands& given) {
  given.floats(0, 2, 2);
  given.indices(2);
  given.shaped_if_given(3, given.indices(1).shape());
  return BagSum(bags.mean ? BagMode::Mean : BagMode::Sum, {.padding_idx = bags.padding});
});

}  // namespace

Tensor embedding(const Tensor& input, const Tensor& weight, const EmbeddingOptions& options) {
  const Selection selection = prepare(input, weight, options);
  return apply_one(
      Embedding(selection.map, padding_row(weight, options), options.scale_grad_by_freq,
                options.sparse ? std::optional(spare_gradients_of(weight)) : std::nullopt),
      {weight, input});
}

Tensor embedding_bag(const Tensor& input, const Tensor& weight, const Tensor& offsets,
                     const Tensor& per_sample_weights, const EmbeddingBagOptions& options) {
  PLAIT_CHECK_AS(
      ValueError, input.dim() == 1 || (input.dim() == 2 && !offsets.defined()),
      "embedding_bag: expected a vector with offsets or a matrix without, but got shape {}",
      input.shape());
  PLAIT_CHECK(weight.is_floating_point(),
              "embedding_bag: expected a floating-point weight, but got {}", weight.dtype());
  if (per_sample_weights.defined()) {
    PLAIT_CHECK_AS(ValueError, per_sample_weights.shape() == input.shape(),
                   "embedding_bag: expected per_sample_weights of shape {}, but got {}",
                   input.shape(), per_sample_weights.shape());
    PLAIT_CHECK_AS(NotImplementedError, options.mode == BagMode::Sum,
                   "embedding_bag: expected per_sample_weights only with mode 'sum'");
  }
  const TensorOptions integers{DType::Int64, input.device()};
  Tensor bounds;
  if (input.dim() == 2) {
    bounds = arange(input.size(0) + 1, integers) * input.size(1);
  } else {
    check_offsets(offsets, input.numel(), options.include_last_offset);
    bounds =
        options.include_last_offset ? offsets : cat({offsets, full(1, input.numel(), integers)});
  }
  const Tensor indices = flatten(input);
  prepare(indices, weight, options.lookup);
  const EmbeddingOptions lookup{.padding_idx = padding_row(weight, options.lookup),
                                .scale_grad_by_freq = options.lookup.scale_grad_by_freq,
                                .sparse = options.lookup.sparse};
  const TensorList inputs = {weight, indices, bounds,
                             per_sample_weights.defined() ? flatten(per_sample_weights) : Tensor()};
  return options.mode == BagMode::Max ? reduce_rows(inputs, options.mode, lookup)
                                      : plait::apply(BagSum(options.mode, lookup), inputs)[0];
}

}  // namespace plait
