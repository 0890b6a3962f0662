// Reading and writing by index. Ranks share out the dimensions that a table and its selection have
// in common, and route single elements where a table is cut along the others.

#include <algorithm>
#include <numeric>
#include <span>
#include <utility>

#include "distributed/communicate.h"
#include "distributed/spatial/fetch.h"
#include "distributed/spatial/labels.h"
#include "distributed/spatial/local.h"
#include "distributed/spatial/reshuffle.h"
#include "distributed/spatial/routes.h"
#include "distributed/spatial/segments.h"
#include "ops/attributes/indexing.h"
#include "ops/indexing/selection.h"
#include "ops/value_checks.h"
#include "plait/ops/creation.h"
#include "plait/ops/indexing.h"
#include "plait/ops/join.h"
#include "plait/ops/pointwise.h"
#include "plait/ops/reduction.h"
#include "plait/ops/sort.h"
#include "plait/ops/views.h"

namespace plait::distributed {
namespace {

constexpr int64_t kWhole = Labelled::kWhole;

/// Elements that differ only along dimensions such as channels, which are not cut and along which
/// no index varies, travel together as a row.
struct Rows {
  /// Of the selection's elements.
  Tiling whole;
  /// With size 1 along the rows.
  Tiling selection;
  Tiling table;
  /// Those dimensions, in the selection and in the table.
  Dims dims{};
  Dims table_dims{};
};

Dims last_dims(int64_t count) {
  Dims dims = Dims::filled(count, 0);
  std::iota(dims.begin(), dims.end(), -count);
  return dims;
}

/// A matrix whose rows run along `dims`.
Tensor as_rows(const Tensor& tile, const Dims& dims) {
  int64_t width = 1;
  for (const int64_t dim : dims) width *= tile.size(dim);
  return movedim(tile, dims, last_dims(dims.rank()))
      .reshape({width == 0 ? 0 : tile.numel() / width, width});
}

Tensor from_rows(const Tensor& matrix, const Dims& shape, const Dims& dims) {
  Dims moved;
  for (int64_t dim = 0; dim < shape.rank(); ++dim) {
    if (std::ranges::count(dims, dim) == 0) moved.push_back(shape[dim]);
  }
  for (const int64_t dim : dims) moved.push_back(shape[dim]);
  return movedim(matrix.view(moved), last_dims(dims.rank()), dims);
}

/// A gather or a scatter. Its labels are the dimensions of the selection.
class Indexing {
 public:
  Indexing(const Call& call, const IndexMap& map)
      : call_(call),
        map_(map),
        table_(call.inputs[0].tiling),
        first_index_(call.inputs.size() - map.indexed.size()),
        table_labels_(Dims::filled(table_.shape.size(), kWhole)),
        selection_labels_(Labelled::in_order(map.shape)) {
    for (int64_t d = 0; d < map.shape.rank(); ++d) {
      const int64_t follower = map.follows[d];
      if (follower == IndexMap::kNone) continue;
      if (table_.shape[follower] == map.shape[d]) {
        table_labels_[follower] = selection_labels_[d];
      } else {
        selection_labels_[d] = kWhole;
      }
    }
  }

  /// Moving the table's cuts to the common dimensions reads no values, so graphs can hold it. But
  /// it needs room there, and moves all of the table where split indices mostly name what is near.
  bool needs_routes() const {
    DimSet own;
    int64_t room = 1;
    for (int64_t dim = 0; dim < table_labels_.rank(); ++dim) {
      if (table_labels_[dim] == kWhole) own.insert(dim);
      if (table_labels_[dim] != kWhole) room = std::max(room, table_.shape[dim]);
    }
    const auto is_own = [&](const Cut& cut) { return own.contains(cut.dim); };
    if (std::ranges::none_of(table_.cuts, is_own)) return false;
    return room < call_.grid->count(table_.axes()) ||
           std::ranges::any_of(indices(),
                               [](const Tiles& index) { return !index.tiling.cuts.empty(); });
  }

  Results gather() const {
    GatherAttributes local{map_};
    const Labelled labelled(call_, labels(selection_labels_));
    local.map.shape = labelled.tiling(map_.shape, selection_labels_).own_shape();
    return labelled.run(with_attributes(call_.op, local), {selection_labels_});
  }

  /// Ranks that write to one element add up their tables. For all else they need all its writers.
  Results scatter(Combine combine) const {
    Dims selection = selection_labels_;
    for (int64_t d = 0; d < selection.rank(); ++d) {
      if (combine != Combine::Add && map_.follows[d] == IndexMap::kNone) selection[d] = kWhole;
    }
    Labelled labelled(call_, labels(selection));
    Tensor& table = labelled.inputs()[0];
    const Tensor before = labelled.reduced_axes(table_labels_) != 0
                              ? std::exchange(table, zeros_like(table))
                              : Tensor();
    ScatterAttributes local{map_, combine};
    local.map.shape = labelled.tiling(map_.shape, selection).own_shape();
    Results results = labelled.run(with_attributes(call_.op, local), {table_labels_});
    if (before.defined()) results[0].local.add_(before);
    return results;
  }

  Results gather_by_routes() const {
    const Rows rows = rows_of(table_);
    const Routes routes(call_.op.name(), rows.table, addresses(rows), table_.axes());
    const Tensor table = as_rows(call_.inputs[0].local, rows.table_dims);
    const Tensor values = routes.from_owners(index_select(table, 0, routes.offsets()));
    return {{from_rows(values, rows.whole.own_shape(), rows.dims), rows.whole}};
  }

  Results scatter_by_routes(Combine combine) const {
    const Tiles table =
        retiled(call_.op.name(), call_.inputs[0], table_.spread_over(selection_tiling().axes()));
    const Rows rows = rows_of(table.tiling);
    const Routes routes(call_.op.name(), rows.table, addresses(rows), rows.whole.axes());
    Tensor offsets = routes.offsets();
    Tensor values = routes.to_owners(
        as_rows(operand(call_.inputs[1], 1, rows.whole).expand(rows.whole.own_shape()), rows.dims));
    if (combine == Combine::Overwrite && !map_.distinct) {
      const Tensor serial =
          weighted_positions(rows.selection, Layout::contiguous(rows.selection.shape).strides);
      const Tensor last_wins = argsort(routes.to_owners(serial.flatten()), 0);
      offsets = index_select(offsets, 0, last_wins);
      values = index_select(values, 0, last_wins);
    }
    const Tensor before = as_rows(table.local, rows.table_dims);
    const Tensor after = Selection::of_slices(map_.rules, before.shape(), {0}, {offsets})
                             .scatter(before, values, combine);
    return {{from_rows(after, table.local.shape(), rows.table_dims), table.tiling}};
  }

 private:
  Dims labels_of(size_t input, const Dims& selection) const {
    const int64_t rank = map_.shape.rank() - (input < first_index_ ? 0 : map_.trailing_dims);
    Dims own = Labelled::in_order(call_.inputs[input].tiling.shape, rank);
    for (int64_t& label : own) label = label == kWhole ? kWhole : selection[label];
    return own;
  }

  std::vector<Dims> labels(const Dims& selection) const {
    std::vector<Dims> all = {table_labels_};
    for (size_t i = 1; i < call_.inputs.size(); ++i) all.push_back(labels_of(i, selection));
    return all;
  }

  /// That of the first operand after the table that is split.
  Tiling selection_tiling() const {
    Tiling selection{call_.grid, map_.shape};
    for (size_t i = 1; i < call_.inputs.size() && selection.cuts.empty(); ++i) {
      const Dims own = labels_of(i, Labelled::in_order(map_.shape));
      for (Cut cut : call_.inputs[i].tiling.cuts) {
        cut.dim = own[cut.dim];
        selection.add(std::move(cut));
      }
    }
    return selection;
  }

  /// The index's dimension that lies on this one of the selection, or a number out of range.
  int64_t dim_in(const Tiles& index, int64_t dim) const {
    return dim - map_.first_dim_of(index.tiling.shape);
  }

  Rows rows_of(const Tiling& table) const {
    const Tiling whole = selection_tiling().spread_over(table.axes());
    Rows rows{whole, whole, table};
    for (int64_t d = 0; d < map_.shape.rank(); ++d) {
      const int64_t follower = map_.follows[d];
      const auto varies = [&](const Tiles& index) {
        const int64_t own = dim_in(index, d);
        return own >= 0 && own < index.local.dim() && index.tiling.shape[own] > 1 &&
               index.local.stride(own) != 0;
      };
      if (follower == IndexMap::kNone || selection_labels_[d] == kWhole ||
          whole.cut_of(d) != nullptr || table.cut_of(follower) != nullptr ||
          std::ranges::any_of(indices(), varies)) {
        continue;
      }
      rows.dims.push_back(d);
      rows.table_dims.push_back(follower);
      rows.selection.shape[d] = rows.table.shape[follower] = 1;
    }
    return rows;
  }

  std::span<const Tiles> indices() const { return std::span(call_.inputs).subspan(first_index_); }

  /// In a shape that broadcasts to this rank's tile of the selection.
  Tensor operand(const Tiles& given, size_t input, const Tiling& selection) const {
    const Call alone{call_.op, call_.grid, {given}, call_.results};
    Tensor own =
        Labelled(alone, {labels_of(input, Labelled::in_order(selection.shape))}, &selection)
            .inputs()[0];
    for (int64_t d = 0; input >= first_index_ && d < map_.trailing_dims; ++d)
      own = own.unsqueeze(-1);
    return own;
  }

  Tensor weighted_positions(const Tiling& selection, const Dims& weights) const {
    const Device device = call_.inputs[0].local.device();
    Tensor sum = zeros({}, {DType::Int64, device});
    for (int64_t d = 0; d < weights.rank(); ++d) {
      if (weights[d] != 0) sum = add(sum, own_positions(selection, d, device), weights[d]);
    }
    return sum;
  }

  /// Of rows in the table, for this rank's tile of the selection.
  Tensor addresses(const Rows& rows) const {
    const Tiling& selection = rows.selection;
    const Dims strides = Layout::contiguous(rows.table.shape).strides;
    Dims followed;
    for (const int64_t dim : map_.follows)
      followed.push_back(dim == IndexMap::kNone ? 0 : strides[dim]);
    Tensor sum = weighted_positions(selection, followed);
    for (size_t i = 0; i < map_.indexed.size(); ++i) {
      Tiles given = indices()[i];
      for (const int64_t d : rows.dims) {
        const int64_t own = dim_in(given, d);
        if (own < 0 || own >= given.local.dim()) continue;
        given.local = given.local.narrow(own, 0, 1);
        given.tiling.shape[own] = 1;
      }
      const Tensor index = operand(given, first_index_ + i, selection).to(DType::Int64);
      check_has_values(call_.op.name(), index);
      const int64_t dim = map_.indexed[i];
      const int64_t size = table_.shape[dim];
      const Tensor wrapped = map_.rules.wraps ? where(index < 0, index + size, index) : index;
      if (any((wrapped < 0) | (wrapped >= size)).item<bool>()) {
        map_.fail_first(dim, size, index.to_vector<int64_t>());
      }
      sum = add(sum, wrapped, strides[dim]);
    }
    return sum.expand(selection.own_shape()).flatten();
  }

  const Call& call_;
  const IndexMap& map_;
  const Tiling& table_;
  size_t first_index_;
  Dims table_labels_;
  Dims selection_labels_;
};

Results gather(const Call& call) {
  const Indexing indexing(call, attributes_of<GatherAttributes>(call.op).map);
  return indexing.needs_routes() ? indexing.gather_by_routes() : indexing.gather();
}

Results scatter(const Call& given) {
  Call call = given;
  if (call.proposed) call.inputs[0] = retiled(call.op.name(), call.inputs[0], *call.proposed);
  const auto& [map, combine] = attributes_of<ScatterAttributes>(call.op);
  const Indexing indexing(call, map);
  return indexing.needs_routes() ? indexing.scatter_by_routes(combine) : indexing.scatter(combine);
}

/// Each rank searches a stretch of the flattened mask, and so finds a stretch of the result.
Results nonzero(const Call& call) {
  const Tiles& mask = call.inputs[0];
  const Dims& shape = mask.tiling.shape;
  const Axes axes = mask.tiling.axes();
  const Tiling stretches = Tiling::even(call.grid, {shape.product()}, {axes});
  const Tensor own =
      read_view(call.op.name(), Segments(Layout::contiguous(shape), mask.tiling),
                mask.local.contiguous(), Layout::contiguous(stretches.shape), stretches);
  Tensor rest = plait::nonzero(own).select(1, 0) + stretches.own_box()[0].begin;
  std::vector<Tensor> coordinates(shape.size());
  for (size_t d = shape.size(); d-- > 0; rest = floor_divide(rest, shape[d])) {
    coordinates[d] = rest % shape[d];
  }
  Cut found{0, axes, {}};
  const Tensor count = full({}, rest.numel(), {.dtype = DType::Int64});
  for (const int64_t each : stack_of_ranks(count, call.grid->lines[axes]).to_vector<int64_t>()) {
    const int64_t begin = found.parts.empty() ? 0 : found.parts.back().end;
    found.parts.push_back({begin, begin + each});
  }
  const Dims& all = call.results[0].layout.shape;
  return {retiled(call.op.name(), {stack(coordinates, 0).t(), {call.grid, all, {found}}},
                  Tiling::even(call.grid, all, {axes, 0}))};
}

const RuleRegistration kRules[] = {{{GatherAttributes::kName}, gather},
                                   {{ScatterAttributes::kName}, scatter},
                                   {{NonzeroAttributes::kName}, nonzero}};

}  // namespace
}  // namespace plait::distributed
