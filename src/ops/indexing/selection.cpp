#include "ops/indexing/selection.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "core/dispatch.h"
#include "core/pairs.h"
#include "core/sound_indices.h"
#include "ops/creation/copy.h"
#include "ops/kernel_rule.h"
#include "ops/lowering/lowering.h"
#include "ops/transform_rules.h"
#include "plait/ops/creation.h"
#include "plait/ops/pointwise.h"

namespace plait {
namespace {

void check_indices(const IndexMap& map, const Tensor& table, TensorSpan indices) {
  check_shape(map.rules.op, map.shape);
  for (size_t i = 0; i < indices.size(); ++i) {
    PLAIT_CHECK(is_index_dtype(indices[i].dtype()),
                "{}: expected an int32 or int64 index, but got {}", map.rules.op,
                indices[i].dtype());
    // A kernel would find this too, but none runs for an empty table.
    if (table.shape()[map.indexed[i]] == 0 && map.shape.product() != 0) {
      map.fail_bounds(
          fmt::format("every index is out of bounds for dimension {} with size 0", map.indexed[i]));
    }
  }
}

void save_indices(SaveRequest& request, const IndexMap& map, size_t first) {
  for (size_t i = 0; i < map.indexed.size(); ++i) request.save_input(first + i);
}

Selection saved_selection(const BackwardContext& context, const IndexMap& map, size_t first) {
  Selection selection{map, {}};
  for (size_t i = 0; i < map.indexed.size(); ++i) {
    selection.indices.push_back(context.input(first + i));
  }
  return selection;
}

/// Whether each element is the last to select its place in the table. It is found by scattering
/// serial numbers and reading them back, once for each whole slice.
Tensor is_last_writer(Selection selection, Dims table_shape) {
  IndexMap& map = selection.map;
  DimSet varying;
  for (const Tensor& index : selection.indices) {
    const int64_t first = map.first_dim_of(index.shape());
    for (int64_t dim = 0; dim < index.dim(); ++dim) {
      if (index.shape()[dim] != 1) varying.insert(first + dim);
    }
  }
  for (int64_t dim = 0; dim < map.shape.rank(); ++dim) {
    if (map.follows[dim] == IndexMap::kNone || varying.contains(dim)) continue;
    map.shape[dim] = 1;
    table_shape[map.follows[dim]] = 1;
  }
  const TensorOptions options{DType::Int64, selection.indices[0].device()};
  const Tensor serial = arange(map.shape.product(), options).view(map.shape);
  return selection.gather(selection.scatter_into_zeros(table_shape, serial, Combine::Overwrite)) ==
         serial;
}

/// The map for the `stored` form of a table, which selects both parts of a complex element.
IndexMap stored_map(IndexMap map, const Tensor& table) {
  if (!table.is_complex()) return map;
  map.shape.push_back(2);
  map.follows.push_back(table.dim());
  ++map.trailing_dims;
  return map;
}

class Gather final : public StructuredOp<Gather, GatherAttributes> {
 public:
  Gather(const IndexMap& map, Dims model) : StructuredOp({map}), model_(std::move(model)) {}

  std::string_view name() const override { return attributes.map.rules.op; }

  ResultSpecs infer(TensorSpan inputs) const override {
    const IndexMap& map = attributes.map;
    const Tensor& table = inputs[0];
    check_indices(map, table, inputs.subspan(1));
    return {{model_.empty() ? Layout::contiguous(map.shape) : Layout::dense_like(map.shape, model_),
             table.dtype(), Packing::LikeInputs}};
  }

  TensorList lower(const OpCall& call) const override {
    const Tensor& table = call.inputs[0];
    const Layout& layout = call.results[0].layout;
    return lower_stored(call, Gather(stored_map(attributes.map, table),
                                     table.is_complex() ? paired(layout).strides : model_));
  }

  Gradient gradient() const override { return Gradient::Defined; }
  void save(SaveRequest& request) const override { save_indices(request, attributes.map, 1); }
  TensorList backward(const BackwardContext& context) const override {
    const SoundIndices as_the_forward_pass_has_checked;
    const Combine combine = attributes.map.distinct ? Combine::Overwrite : Combine::Add;
    return {saved_selection(context, attributes.map, 1)
                .scatter_into_zeros(context.input_shape(0), context.grad(), combine)};
  }

  TensorList jvp(const Tangents& tangents) const override { return tangents.linear(*this); }
  TensorList vmap(const Batch& batch) const override {
    return {Selection::of_batch(attributes.map, batch, 1, batch.is_batched[0])
                .gather(batch.inputs[0], batch.result().layout.strides)};
  }

  std::optional<IndexChecks> index_checks(TensorSpan inputs) const override {
    return checks_of(attributes.map, inputs);
  }

 private:
  Dims model_;
};

class Scatter final : public StructuredOp<Scatter, ScatterAttributes> {
 public:
  Scatter(const IndexMap& map, Combine combine, MemoryFormat format)
      : StructuredOp({map, combine}), format_(format) {}

  std::string_view name() const override { return attributes.map.rules.op; }

  ResultSpecs infer(TensorSpan inputs) const override {
    const IndexMap& map = attributes.map;
    const Tensor& table = inputs[0];
    const Tensor& values = inputs[1];
    check_indices(map, table, inputs.subspan(2));
    PLAIT_CHECK(values.dtype() == table.dtype(),
                "{}: expected values of the input's dtype {}, but got {}", name(), table.dtype(),
                values.dtype());
    PLAIT_CHECK(broadcasts_to(values.shape(), map.shape),
                "{}: expected values that broadcast to {}, but got shape {}", name(), map.shape,
                values.shape());
    return {{layout_like(name(), table, format_), table.dtype(), Packing::LikeInputs}};
  }

  bool can_overwrite(size_t input) const override { return input == 0; }

  TensorList lower(const OpCall& call) const override {
    const Tensor& table = call.inputs[0];
    if (!overwrites() && !(table.is_complex() && attributes.combine == Combine::Add)) return {};
    return lower_stored(
        call, Scatter(stored_map(attributes.map, table), attributes.combine,
                      format_ == MemoryFormat::Preserve ? format_ : MemoryFormat::Contiguous));
  }

  Gradient gradient() const override { return Gradient::Defined; }
  void save(SaveRequest& request) const override {
    if (overwrites() || request.needs(1)) save_indices(request, attributes.map, 2);
  }
  TensorList backward(const BackwardContext& context) const override {
    const SoundIndices as_the_forward_pass_has_checked;
    const Tensor grad = context.grad();
    TensorList grads{grad, Tensor()};
    if (!overwrites() && !context.needs(1)) return grads;
    const Selection selection = saved_selection(context, attributes.map, 2);
    if (overwrites() && context.needs(0)) {
      grads[0] = selection.scatter(grad, zeros({}, grad.options()), Combine::Overwrite,
                                   MemoryFormat::Preserve);
    }
    if (context.needs(1)) {
      grads[1] = selection.gather(grad);
      if (overwrites() && !attributes.map.distinct && grads[1].numel() > 1) {
        grads[1] = where(is_last_writer(selection, grad.shape()), grads[1], 0);
      }
    }
    return grads;
  }

  TensorList jvp(const Tangents& tangents) const override { return tangents.linear(*this); }
  TensorList vmap(const Batch& batch) const override {
    const auto [map, indices] = Selection::of_batch(attributes.map, batch, 2, true);
    TensorList operands{batch.expanded(0), batch.aligned(1, attributes.map.shape.rank())};
    operands.append(indices.begin(), indices.end());
    return plait::apply(Scatter(map, attributes.combine, format_), operands, batch.destinations);
  }

  std::optional<IndexChecks> index_checks(TensorSpan inputs) const override {
    return checks_of(attributes.map, inputs);
  }

 private:
  bool overwrites() const { return attributes.combine == Combine::Overwrite; }

  MemoryFormat format_;
};

TensorList followed_by(TensorList first, const TensorList& rest) {
  first.append(rest.begin(), rest.end());
  return first;
}

/// Unlike `broadcast_shapes`, it throws IndexError.
Dims broadcast_index_shapes(std::string_view op, const TensorList& indices) {
  Dims shape = indices[0].shape();
  for (size_t i = 1; i < indices.size(); ++i) {
    const Dims& other = indices[i].shape();
    const auto pairs = static_cast<int64_t>(std::min(shape.size(), other.size()));
    PLAIT_CHECK_AS(IndexError,
                   std::equal(shape.end() - pairs, shape.end(), other.end() - pairs,
                              [](int64_t a, int64_t b) { return a == b || a == 1 || b == 1; }),
                   "{}: expected index tensors that broadcast together, but got shapes {} and {}",
                   op, shape, other);
    shape = broadcast_shapes(op, shape, other);
  }
  return shape;
}

/// Checks the map against the table and the index tensors, which are the inputs from `first` on.
/// The kernels check the indices' values.
void check_map(const IndexMap& map, size_t first, const Operands& given) {
  const Tensor& table = given.any(0);
  check_shape(map.rules.op, map.shape);
  given.expect(map.follows.size() == map.shape.size() && !map.indexed.empty() &&
                   given.inputs().size() == first + map.indexed.size() && map.trailing_dims >= 0 &&
                   map.trailing_dims <= map.shape.rank(),
               "a map with an entry for each dimension and index");
  Dims reached = map.indexed;
  for (int64_t d = 0; d < map.shape.rank(); ++d) {
    if (map.follows[d] == IndexMap::kNone) continue;
    given.expect(map.shape[d] <= given.length(0, map.follows[d]), "a selection within the table");
    reached.push_back(map.follows[d]);
  }
  std::ranges::sort(reached);
  Dims all = Dims::filled(table.shape().size(), 0);
  std::iota(all.begin(), all.end(), 0);
  given.expect(reached == all, "a map that reaches each dimension of the table once");
  const Dims leading(map.shape.begin(), map.shape.end() - map.trailing_dims);
  for (size_t i = first; i < given.inputs().size(); ++i) {
    given.expect(broadcasts_to(given.any(i).shape(), leading), "indices that suit the selection");
  }
}

const KernelRule kGather(+[](const GatherAttributes& gather, const Operands& given) {
  check_map(gather.map, 1, given);
  given.expect(given.result().layout.shape == gather.map.shape, "an output of the map's shape");
  return Gather(gather.map, given.result().layout.strides);
});

const KernelRule kScatter(+[](const ScatterAttributes& scatter, const Operands& given) {
  check_map(scatter.map, 2, given);
  const DType dtype = given.any(1).dtype();
  given.expect(scatter.combine <= (dtype == compute_dtype(dtype) ? Combine::Min : Combine::Add),
               "a way to combine that suits the dtype");
  return Scatter(scatter.map, scatter.combine, MemoryFormat::Preserve);
});

}  // namespace

IndexChecks checks_of(const IndexMap& map, TensorSpan inputs) {
  IndexChecks checks;
  for (size_t i = 0; i < map.indexed.size(); ++i) {
    const int64_t size = inputs[0].shape()[map.indexed[i]];
    checks.push_back({inputs.size() - map.indexed.size() + i, map.rules.wraps ? -size : 0, size});
  }
  return checks;
}

Selection Selection::of_slices(IndexRules rules, const Dims& table_shape, const Dims& dims,
                               TensorList indices) {
  IndexMap map{.rules = rules, .indexed = dims};
  for (int64_t dim = 0; dim < table_shape.rank(); ++dim) {
    if (std::ranges::binary_search(dims, dim)) continue;
    map.shape.push_back(table_shape[dim]);
    map.follows.push_back(dim);
  }
  const bool adjacent = dims.back() - dims.front() + 1 == dims.rank();
  int64_t place = adjacent ? dims.front() : 0;
  map.trailing_dims = map.shape.rank() - place;
  for (const int64_t size : broadcast_index_shapes(rules.op, indices)) {
    map.shape.insert(map.shape.begin() + place, size);
    map.follows.insert(map.follows.begin() + place, IndexMap::kNone);
    ++place;
  }
  return {std::move(map), std::move(indices)};
}

Selection Selection::of_elements(IndexRules rules, int64_t dim, const Tensor& index) {
  IndexMap map{.rules = rules, .shape = index.shape(), .indexed = {dim}};
  for (int64_t d = 0; d < index.dim(); ++d) map.follows.push_back(d == dim ? IndexMap::kNone : d);
  map.distinct = index.shape()[dim] == 1;
  return {std::move(map), {index}};
}

Selection Selection::of_batch(IndexMap map, const Batch& batch, size_t first, bool has_tables) {
  TensorList indices;
  for (size_t i = first; i < batch.inputs.size(); ++i) {
    indices.push_back(batch.aligned(i, map.shape.rank() - map.trailing_dims));
  }
  for (Dims* dims : {&map.follows, &map.indexed}) {
    for (int64_t& dim : *dims) dim += has_tables && dim != IndexMap::kNone ? 1 : 0;
  }
  map.shape = prefixed(batch.size, map.shape);
  map.follows = prefixed(has_tables ? 0 : IndexMap::kNone, map.follows);
  map.distinct = map.distinct && has_tables;
  return {std::move(map), std::move(indices)};
}

Tensor Selection::gather(const Tensor& table, const Dims& model) const {
  return plait::apply(Gather(map, model), followed_by({table}, indices)).front();
}

Tensor Selection::scatter(const Tensor& table, const Tensor& values, Combine combine,
                          MemoryFormat format) const {
  return plait::apply(Scatter(map, combine, format), followed_by({table, values}, indices)).front();
}

void Selection::scatter_in_place(const Tensor& table, const Tensor& values, Combine combine) const {
  plait::apply(Scatter(map, combine, MemoryFormat::Preserve), followed_by({table, values}, indices),
               TensorSpan(&table, 1));
}

Tensor Selection::scatter_into_zeros(const Dims& table_shape, const Tensor& values,
                                     Combine combine) const {
  return scatter(zeros({}, values.options()).expand(table_shape), values, combine);
}

}  // namespace plait
