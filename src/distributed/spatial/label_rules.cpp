// The rules of ops that are pointwise, or reduce, along the dimensions that they let be split.

#include <algorithm>
#include <utility>

#include "core/split.h"
#include "distributed/batch_norm.h"
#include "distributed/communicate.h"
#include "distributed/spatial/labels.h"
#include "distributed/spatial/local.h"
#include "distributed/spatial/split_array.h"
#include "ops/attributes/batch_norm.h"
#include "ops/attributes/creation.h"
#include "ops/attributes/loss.h"
#include "ops/attributes/matmul.h"
#include "ops/attributes/random.h"
#include "ops/attributes/sample_norm.h"
#include "ops/attributes/special_function.h"
#include "plait/ops/pointwise.h"

namespace plait::distributed {
namespace {

constexpr int64_t kWhole = Labelled::kWhole;

Results elementwise(const Call& call) {
  return run_by_shape(call, [](const Dims& shape) { return Labelled::in_order(shape); });
}

/// For images, and vectors with a value for each channel.
Dims by_channel(const Dims& shape) {
  Dims labels = Labelled::in_order(shape);
  if (!labels.empty()) labels[std::min<int64_t>(1, shape.rank() - 1)] = kWhole;
  return labels;
}

Results per_channel(const Call& call) { return run_by_shape(call, by_channel); }

Results statistics(const Call& call) {
  Labelled labelled(call, for_inputs(call, by_channel));
  const TensorList pooled =
      pooled_statistics(labelled.inputs()[0], call.grid->lines[labelled.reduced_axes({})]);
  return {{pooled[0], {call.grid, pooled[0].shape()}}, {pooled[1], {call.grid, pooled[1].shape()}}};
}

/// The labels of the scores, without that of their classes.
Dims target_labels(const Call& call) {
  Dims labels = by_channel(call.inputs[0].tiling.shape);
  labels.erase(labels.begin() + 1);
  return labels;
}

Results nll_loss(const Call& call) {
  NllLossAttributes attributes = attributes_of<NllLossAttributes>(call.op);
  const Dims targets = target_labels(call);
  const bool averages = std::exchange(attributes.averages, false);
  // A half type's sum could overflow before it is divided.
  ResultSpecs wide = call.results;
  wide[0].dtype = wide[1].dtype;
  const Call summing{call.op, call.grid, call.inputs, wide};
  Labelled labelled(summing, {by_channel(call.inputs[0].tiling.shape), targets, {kWhole}});
  for (const size_t input : {0, 2}) {
    Tensor& values = labelled.inputs()[input];
    if (values.defined()) values = values.to(wide[0].dtype);
  }
  Results results = labelled.run(with_attributes(call.op, attributes),
                                 {attributes.reduces ? Dims() : targets, {}});
  if (averages) results[0].local = results[0].local / results[1].local;
  results[0].local = results[0].local.to(call.results[0].dtype);
  return results;
}

Results nll_loss_backward(const Call& call) {
  const bool reduces = attributes_of<NllLossBackwardAttributes>(call.op).forward.reduces;
  const Dims scores = by_channel(call.inputs[0].tiling.shape);
  const Dims targets = target_labels(call);
  return Labelled(call, {scores, targets, {kWhole}, reduces ? Dims() : targets, {}})
      .run(call.op.clone(), {scores});
}

Results matmul(const Call& call) {
  const auto& attributes = attributes_of<MatmulAttributes>(call.op);
  const int64_t rank = call.results[0].layout.rank();
  const int64_t depth = rank;
  const auto factor = [&](size_t input, int64_t rows, int64_t columns, bool is_transposed) {
    Dims labels = Labelled::in_order(call.inputs[input].tiling.shape, rank);
    *(labels.end() - 2) = is_transposed ? columns : rows;
    labels.back() = is_transposed ? rows : columns;
    return labels;
  };
  Labelled labelled(call, {factor(0, rank - 2, depth, attributes.transpose_a),
                           factor(1, depth, rank - 1, attributes.transpose_b),
                           {rank - 1}});
  const Dims product = Labelled::in_order(call.results[0].layout.shape);
  // Each rank would add the bias to its partial sum.
  const Tensor bias =
      labelled.reduced_axes(product) != 0 ? std::exchange(labelled.inputs()[2], {}) : Tensor();
  Results results = labelled.run(call.op.clone(), {product});
  if (bias.defined()) results[0].local.add_(bias);
  return results;
}

template <typename Attributes>
int64_t normalized_dims(const Op& op) {
  return forward_of(attributes_of<Attributes>(op)).rank;
}

template <typename Attributes>
Results layer_norm(const Call& call) {
  return run_by_shape(call, [&](const Dims& shape) {
    Dims labels = Labelled::in_order(shape);
    std::fill(labels.end() - std::min(shape.rank(), normalized_dims<Attributes>(call.op)),
              labels.end(), kWhole);
    return labels;
  });
}

template <typename Attributes>
bool normalizes_cuts(const Op& op, TensorSpan inputs) {
  return std::ranges::any_of(inputs, [&](const Tensor& input) {
    return input.defined() &&
           is_cut_along(input, {input.dim() - normalized_dims<Attributes>(op), input.dim()});
  });
}

Results arange(const Call& call) {
  const auto& [start, step] = attributes_of<ArangeAttributes>(call.op);
  const Tiling& tiling = call.proposed.value();  // NOLINT(bugprone-unchecked-optional-access)
  const Tensor positions = own_positions(tiling, 0, call.results[0].device.value_or(Device()));
  return {{positions * step.as<int64_t>() + start.as<int64_t>(), tiling}};
}

/// Each element gets the number that it would get in one process, if the ranks are seeded alike.
template <typename Attributes>
Results sample(const Call& call) {
  const ResultSpec& whole = call.results[0];
  const Tiling tiling = call.inputs[0].tiling.resized(whole.layout.shape);
  const Tiling boxes = tiling.unmerged();
  Attributes attributes = attributes_of<Attributes>(call.op);
  attributes.part.whole = boxes.shape;
  for (const Range range : boxes.own_box()) attributes.part.origin.push_back(range.begin);
  const ResultSpec spec = tiling.has_boxes()
                              ? for_tile(whole, tiling.own_shape())
                              : ResultSpec::contiguous(boxes.own_shape(), whole.dtype);
  const TensorList local =
      run_local(with_attributes(call.op, attributes), {&call.inputs[0].local, 1}, {spec});
  agree(call.op.name(), "of a split tensor, for which ranks need equal random generators",
        call.grid->group, attributes.stream);
  return {{local[0].view(tiling.own_shape()), tiling}};
}

const RuleRegistration kRules[] = {
    {{SpecialFunctionAttributes::kName}, elementwise},
    {{LayerNormAttributes::kName},
     layer_norm<LayerNormAttributes>,
     normalizes_cuts<LayerNormAttributes>},
    {{LayerNormBackwardAttributes::kName},
     layer_norm<LayerNormBackwardAttributes>,
     normalizes_cuts<LayerNormBackwardAttributes>},
    {{BatchNormStatisticsAttributes::kName}, statistics},
    {{BatchNormAttributes::kName, BatchNormGradientSumsAttributes::kName,
      BatchNormInputGradientAttributes::kName},
     per_channel},
    {{NllLossAttributes::kName}, nll_loss},
    {{NllLossBackwardAttributes::kName}, nll_loss_backward},
    {{MatmulAttributes::kName}, matmul},
    {{ArangeAttributes::kName}, arange},
    {{UniformAttributes::kName}, sample<UniformAttributes>},
    {{NormalAttributes::kName}, sample<NormalAttributes>},
    {{BernoulliAttributes::kName}, sample<BernoulliAttributes>},
    {{RandomIntegerAttributes::kName}, sample<RandomIntegerAttributes>},
};

}  // namespace

Results run_program(const Call& call, const Results& destinations) {
  const int64_t rank = call.results[0].layout.rank();
  const auto label = [&](const Dims& shape) { return Labelled::in_order(shape, rank); };
  Labelled labelled(call, for_inputs(call, label),
                    !destinations.empty() ? &destinations[0].tiling
                    : call.proposed       ? &*call.proposed
                                          : nullptr);
  if (destinations.empty()) {
    // In the order of Reducer.
    constexpr std::array kOps = {ReduceOp::Sum, ReduceOp::Sum, ReduceOp::Product, ReduceOp::Min,
                                 ReduceOp::Max};
    return labelled.run(call.op.clone(), for_results(call, label),
                        kOps[static_cast<size_t>(call.op.program_use().value().reducer)]);
  }
  TensorList written;
  ResultSpecs specs;
  for (const Tiles& destination : destinations) {
    written.push_back(destination.local);
    specs.push_back(ResultSpec::contiguous(destination.local.shape(), destination.local.dtype()));
  }
  run_local(call.op.clone(), labelled.inputs(), specs, written);
  return destinations;
}

}  // namespace plait::distributed
