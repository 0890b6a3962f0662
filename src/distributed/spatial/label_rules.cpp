// The rules of ops that are pointwise, or reduce, along the dimensions that they let be split.

#include <algorithm>
#include <utility>

#include "core/dispatch.h"
#include "core/split.h"
#include "distributed/batch_norm.h"
#include "distributed/communicate.h"
#include "distributed/spatial/fetch.h"
#include "distributed/spatial/labels.h"
#include "distributed/spatial/local.h"
#include "distributed/spatial/split_array.h"
#include "ops/attributes/batch_norm.h"
#include "ops/attributes/creation.h"
#include "ops/attributes/loss.h"
#include "ops/attributes/matmul.h"
#include "ops/attributes/random.h"
#include "ops/attributes/reduction.h"
#include "ops/attributes/sample_norm.h"
#include "ops/attributes/scan.h"
#include "ops/attributes/softmax.h"
#include "ops/attributes/sort.h"
#include "ops/attributes/special_function.h"
#include "ops/fourier/transform.h"
#include "plait/ops/indexing.h"
#include "plait/ops/pointwise.h"
#include "plait/ops/reduction.h"
#include "plait/ops/views.h"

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
  return forward_of(attributes_of<Attributes>(op)).dim;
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

Results elementwise(const Call& call) {
  return run_by_shape(call, [](const Dims& shape) { return Labelled::in_order(shape); });
}

/// A sum along a cut starts from the totals of the tiles before it.
Results scan(const Call& given) {
  const auto [dim, combine, reversed] = attributes_of<ScanAttributes>(given.op);
  const Axes axes = given.inputs[0].tiling.axes_of(dim);
  if (axes == 0 || combine != ScanAttributes::Combine::Sum) {
    return along_one_dim<ScanAttributes>(given);
  }
  const Call call = given.in_boxes();
  const auto& [terms, tiling] = call.inputs[0];
  const DType dtype = terms.is_floating_point() ? DType::Float64 : terms.dtype();
  const Tensor totals = stack_of_ranks(sum(terms, dim, true, dtype), call.grid->lines[axes]);
  const int64_t own = call.grid->rank_at(call.grid->coordinates, axes);
  const Tensor before = sum(reversed ? slice(totals, 0, own + 1, {}) : slice(totals, 0, 0, own), 0);
  const Tensor sums = plait::apply(call.op, {terms.to(compute_dtype(terms.dtype()))})[0];
  return {{(sums + before).to(call.results[0].dtype), tiling}};
}

/// The first few along a cut are among the first few of some tile.
Results sort(const Call& given) {
  const auto& all = attributes_of<SortAttributes>(given.op);
  const Tiling& held = given.inputs[0].tiling;
  const int64_t dim = all.dim;
  const int64_t few = all.first + all.count;
  const int64_t ranks = given.grid->count(held.axes_of(dim));
  const bool has_room = held.keeping_whole(DimSet("sort", dim, held.shape.rank())).has_value();
  if (all.pick != SortAttributes::Pick::Range || ranks == 1 || all.count == 0 ||
      few > (has_room ? held.shape[dim] / ranks : held.shape[dim] - 1)) {
    return along_one_dim<SortAttributes>(given);
  }
  const Call call = given.in_boxes();
  const auto& [values, tiling] = call.inputs[0];
  Tiling found = tiling;
  Tiling gathered = tiling;
  std::erase_if(gathered.cuts, [&](const Cut& cut) { return cut.dim == dim; });
  int64_t& total = found.shape[dim] = 0;
  for (Range& part : std::ranges::find(found.cuts, dim, &Cut::dim)->parts) {
    part = {total, total + std::min(few, part.size())};
    total = part.end;
  }
  gathered.shape = found.shape;
  const SortAttributes own{dim, all.pick, 0, found.own_shape()[dim], all.descending};
  const TensorList first = plait::apply(*with_attributes(call.op, own), {values});
  const Tensor places = first[1] + tiling.own_box()[dim].begin;
  const TensorList best = plait::apply(call.op, {fetched("sort", {first[0], found}, gathered)});
  const Tensor indices = gather(fetched("sort", {places, found}, gathered), dim, best[1]);
  gathered.shape[dim] = all.count;
  return {{best[0], gathered}, {indices, gathered}};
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
    const std::shared_ptr<const Tiling> tiling = tiling_of(input);
    return tiling && std::ranges::any_of(tiling->cuts, [&](const Cut& cut) {
             return cut.dim >= input.dim() - normalized_dims<Attributes>(op);
           });
  });
}

/// Transforms one dimension at a time if it must, and moves that one's cuts to the others.
Results fourier(const Call& call) {
  const auto& all = attributes_of<FourierAttributes>(call.op);
  const Tiling& held = call.inputs[0].tiling;
  const bool is_local =
      std::ranges::none_of(all.dims, [&](int64_t dim) { return held.cut_of(dim); });
  Tiles tiles = call.inputs[0];
  for (int64_t pass = 0; pass < (is_local ? 1 : all.dims.rank()); ++pass) {
    FourierAttributes step = all;
    if (!is_local) {
      const int64_t i = all.index_of_pass(pass);
      step.dims = {all.dims[i]};
      step.lengths = {all.lengths[i]};
      step.sizes = {all.sizes[i]};
      if (i + 1 < all.dims.rank()) step.kind = FourierKind::Complex, step.is_adjoint = false;
    }
    DimSet whole("fourier", step.dims, tiles.local.dim());
    if (step.takes_pairs()) whole.insert(tiles.local.dim() - 1);
    const Call part{call.op, call.grid, {tiles}, call.results};
    tiles = retiled(call.op.name(), tiles, part.keeping_whole(0, whole));
    tiles.local = apply_fourier(step, tiles.local);
    Dims shape = tiles.local.shape();
    for (const Cut& cut : tiles.tiling.cuts) shape[cut.dim] = tiles.tiling.shape[cut.dim];
    tiles.tiling.shape = shape;
  }
  return {tiles};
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

template <typename Attributes>
RuleRegistration reducing_along_one_dim() {
  return {{Attributes::kName}, along_one_dim<Attributes>, is_along_cut<Attributes>};
}

const RuleRegistration kRules[] = {
    reducing_along_one_dim<SoftmaxAttributes>(),
    reducing_along_one_dim<SoftmaxBackwardAttributes>(),
    reducing_along_one_dim<ExtremeAttributes>(),
    {{SortAttributes::kName}, sort},
    {{ScanAttributes::kName}, scan},
    {{RecurrenceAttributes::kName}, along_one_dim<RecurrenceAttributes>},
    {{SpecialFunctionAttributes::kName}, elementwise},
    {{RunningExtremeAttributes::kName}, along_one_dim<RunningExtremeAttributes>},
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
    {{FourierAttributes::kName}, fourier},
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
