// The rules of ops that work on whole lines along one dimension, or along several in turn.

#include <algorithm>
#include <utility>

#include "core/dispatch.h"
#include "distributed/communicate.h"
#include "distributed/spatial/fetch.h"
#include "distributed/spatial/labels.h"
#include "distributed/spatial/local.h"
#include "distributed/spatial/split_array.h"
#include "ops/attributes/reduction.h"
#include "ops/attributes/scan.h"
#include "ops/attributes/softmax.h"
#include "ops/attributes/sort.h"
#include "ops/fourier/transform.h"
#include "plait/ops/indexing.h"
#include "plait/ops/pointwise.h"
#include "plait/ops/reduction.h"
#include "plait/ops/views.h"

namespace plait::distributed {
namespace {

constexpr int64_t kWhole = Labelled::kWhole;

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
  const int64_t dim = dim_of<Attributes>(op);
  return std::ranges::any_of(inputs, [&](const Tensor& input) {
    return is_cut_along(input, {dim, dim + 1});
  });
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
    {{RunningExtremeAttributes::kName}, along_one_dim<RunningExtremeAttributes>},
    {{FourierAttributes::kName}, fourier},
};

}  // namespace
}  // namespace plait::distributed
