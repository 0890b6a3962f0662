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
#include "ops/attributes/indexing.h"
#include "ops/attributes/loss.h"
#include "ops/attributes/matmul.h"
#include "ops/attributes/random.h"
#include "ops/attributes/reduction.h"
#include "ops/attributes/sample_norm.h"
#include "ops/attributes/scan.h"
#include "ops/attributes/softmax.h"
#include "ops/attributes/sort.h"
#include "plait/ops/pointwise.h"

namespace plait::distributed {
namespace {

using Labels = std::vector<Dims>;
constexpr int64_t kWhole = Labelled::kWhole;

Labels for_inputs(const Call& call, const auto& label) {
  Labels labels;
  for (const Tiles& input : call.inputs) labels.push_back(label(input.tiling.shape));
  return labels;
}

Labels for_results(const Call& call, const auto& label) {
  Labels labels;
  for (const ResultSpec& result : call.results) labels.push_back(label(result.layout.shape));
  return labels;
}

/// For ops whose tensors all take their labels from their shapes.
Results run_by_shape(const Call& call, const auto& label) {
  return Labelled(call, for_inputs(call, label)).run(call.op.clone(), for_results(call, label));
}

template <typename Attributes>
int64_t dim_of(const Op& op) {
  const auto& attributes = attributes_of<Attributes>(op);
  if constexpr (requires { attributes.forward; }) {
    return attributes.forward.dim;
  } else {
    return attributes.dim;
  }
}

template <typename Attributes>
Results along_one_dim(const Call& call) {
  return run_by_shape(call, [&](const Dims& shape) {
    Dims labels = Labelled::in_order(shape);
    labels[dim_of<Attributes>(call.op)] = kWhole;
    return labels;
  });
}

template <typename Attributes>
bool is_along_cut(const Op& op, TensorSpan inputs) {
  return std::ranges::any_of(inputs, [&](const Tensor& input) {
    const std::shared_ptr<const Tiling> tiling = tiling_of(input);
    return tiling && tiling->cut_of(dim_of<Attributes>(op)) != nullptr;
  });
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
  // Each rank would add the bias to its partial sum.
  const int64_t depth = call.inputs[2].local.defined() ? kWhole : rank;
  const auto factor = [&](size_t input, int64_t rows, int64_t columns, bool is_transposed) {
    Dims labels = Labelled::in_order(call.inputs[input].tiling.shape, rank);
    *(labels.end() - 2) = is_transposed ? columns : rows;
    labels.back() = is_transposed ? rows : columns;
    return labels;
  };
  return Labelled(call, {factor(0, rank - 2, depth, attributes.transpose_a),
                         factor(1, depth, rank - 1, attributes.transpose_b),
                         {rank - 1}})
      .run(call.op.clone(), {Labelled::in_order(call.results[0].layout.shape)});
}

/// Ranks may share out the dimensions that a table and its selection have in common. Indices can
/// also be split where the table is read, since then no two ranks write to one element.
template <typename Attributes, size_t kFirstIndex>
Results indexed(const Call& call) {
  Attributes attributes = attributes_of<Attributes>(call.op);
  IndexMap& map = attributes.map;
  const Dims& table_shape = call.inputs[0].tiling.shape;
  Dims table = Dims::filled(table_shape.size(), kWhole);
  Dims selection = Labelled::in_order(map.shape);
  for (int64_t d = 0; d < map.shape.rank(); ++d) {
    const int64_t follower = map.follows[d];
    if (follower != IndexMap::kNone && table_shape[follower] == map.shape[d]) {
      table[follower] = selection[d];
    } else if (follower != IndexMap::kNone || kFirstIndex > 1) {
      selection[d] = kWhole;
    }
  }
  Labels labels = {table};
  for (size_t i = 1; i < call.inputs.size(); ++i) {
    const Dims& shape = call.inputs[i].tiling.shape;
    const int64_t rank = map.shape.rank() - (i < kFirstIndex ? 0 : map.trailing_dims);
    for (int64_t& label : labels.emplace_back(Labelled::in_order(shape, rank))) {
      if (label != kWhole) label = selection[label];
    }
  }
  const Labelled labelled(call, labels);
  map.shape = shape_of(labelled.tiling(map.shape, selection).own_box());
  return labelled.run(with_attributes(call.op, attributes), {kFirstIndex > 1 ? table : selection});
}

/// Each element gets the number that it would get in one process, if the ranks are seeded alike.
template <typename Attributes>
Results sample(const Call& call) {
  const ResultSpec& whole = call.results[0];
  const Tiling tiling = call.inputs[0].tiling.resized(whole.layout.shape);
  Attributes attributes = attributes_of<Attributes>(call.op);
  attributes.part.whole = tiling.shape;
  for (const Range range : tiling.own_box()) attributes.part.origin.push_back(range.begin);
  const TensorList local =
      run_local(with_attributes(call.op, attributes), {&call.inputs[0].local, 1},
                {for_tile(whole, shape_of(tiling.own_box()))});
  agree(call.op.name(), "of a split tensor, for which ranks need equal random generators",
        call.grid->group, attributes.stream);
  return {{local[0], tiling}};
}

bool always(const Op& /*op*/, TensorSpan /*inputs*/) { return true; }

template <typename Attributes>
RuleRegistration reducing_along_one_dim() {
  return {{Attributes::kName}, along_one_dim<Attributes>, is_along_cut<Attributes>};
}

const RuleRegistration kRules[] = {
    reducing_along_one_dim<SoftmaxAttributes>(),
    reducing_along_one_dim<SoftmaxBackwardAttributes>(),
    reducing_along_one_dim<ExtremeAttributes>(),
    {{SortAttributes::kName}, along_one_dim<SortAttributes>},
    {{ScanAttributes::kName}, along_one_dim<ScanAttributes>},
    {{RunningExtremeAttributes::kName}, along_one_dim<RunningExtremeAttributes>},
    {{LayerNormAttributes::kName, LayerNormBackwardAttributes::kName, GroupNormAttributes::kName,
      GroupNormBackwardAttributes::kName},
     nullptr,
     always},
    {{BatchNormStatisticsAttributes::kName}, statistics},
    {{BatchNormAttributes::kName, BatchNormGradientSumsAttributes::kName,
      BatchNormInputGradientAttributes::kName},
     per_channel},
    {{NllLossAttributes::kName}, nll_loss},
    {{NllLossBackwardAttributes::kName}, nll_loss_backward},
    {{MatmulAttributes::kName}, matmul},
    {{GatherAttributes::kName}, indexed<GatherAttributes, 1>},
    {{ScatterAttributes::kName}, indexed<ScatterAttributes, 2>},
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
                    destinations.empty() ? nullptr : &destinations[0].tiling);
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
