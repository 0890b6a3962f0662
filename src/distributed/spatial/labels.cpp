#include "distributed/spatial/labels.h"

#include <algorithm>
#include <limits>
#include <utility>

#include "core/dispatch.h"
#include "distributed/spatial/fetch.h"
#include "distributed/spatial/local.h"

namespace plait::distributed {
namespace {

/// What a rank with no elements contributes.
Scalar neutral(ReduceOp op, DType dtype) {
  if (op == ReduceOp::Sum || op == ReduceOp::Product) return op == ReduceOp::Sum ? 0 : 1;
  const bool is_least = op == ReduceOp::Max;
  if (dtype == DType::Bool) return !is_least;
  if (is_floating_point(dtype))
    return (is_least ? -1 : 1) * std::numeric_limits<double>::infinity();
  const int64_t unused_bits = 64 - 8 * itemsize(dtype);
  if (!is_signed(dtype)) return is_least ? 0 : UINT64_MAX >> unused_bits;
  return (is_least ? INT64_MIN : INT64_MAX) >> unused_bits;
}

}  // namespace

Dims Labelled::in_order(const Dims& shape, int64_t rank) {
  Dims labels;
  for (int64_t d = 0; d < shape.rank(); ++d) {
    labels.push_back(shape[d] == 1 ? kWhole : d + rank - shape.rank());
  }
  return labels;
}

Labelled::Labelled(const Call& call, const std::vector<Dims>& labels, const Tiling* only)
    : call_(call) {
  if (only != nullptr) cuts_ = only->cuts;
  for (size_t i = 0; i < call.inputs.size() && only == nullptr; ++i) {
    const Tiling& held = call.inputs[i].tiling;
    if (held.cuts.empty()) continue;
    DimSet whole;
    for (int64_t dim = 0; dim < held.shape.rank(); ++dim) {
      if (labels[i][dim] == kWhole) whole.insert(dim);
    }
    // A later input that has no other dimension is a weight or the like, and is gathered.
    const Tiling own = i == 0 ? call.keeping_whole(i, whole)
                              : held.keeping_whole(whole).value_or(Tiling{call.grid, held.shape});
    const auto earlier = std::ssize(cuts_);
    for (Cut cut : own.cuts) {
      cut.dim = labels[i][cut.dim];
      const auto clashes = [&](const Cut& other) {
        return other.dim == cut.dim || (other.axes & cut.axes) != 0;
      };
      if (std::none_of(cuts_.begin(), cuts_.begin() + earlier, clashes)) cuts_.push_back(cut);
    }
  }
  for (size_t i = 0; i < call.inputs.size(); ++i) {
    const Tiles& input = call.inputs[i];
    inputs_.push_back(input.local.defined()
                          ? fetched(call.op.name(), input, tiling(input.tiling.shape, labels[i]))
                          : Tensor());
  }
}

Tiling Labelled::tiling(const Dims& shape, const Dims& labels) const {
  Tiling result{call_.grid, shape};
  for (Cut cut : cuts_) {
    cut.dim = std::ranges::find(labels, cut.dim) - labels.begin();
    if (cut.dim < labels.rank()) result.add(std::move(cut));
  }
  return result;
}

Axes Labelled::reduced_axes(const Dims& labels) const {
  Axes axes = 0;
  for (const Cut& cut : cuts_) {
    if (std::ranges::count(labels, cut.dim) == 0) axes |= cut.axes;
  }
  return axes;
}

Results Labelled::run(std::unique_ptr<Op> op, const std::vector<Dims>& labels,
                      ReduceOp reduce) const {
  const bool is_program = op->program_use().has_value();
  Results results;
  ResultSpecs specs;
  for (size_t i = 0; i < labels.size(); ++i) {
    const ResultSpec& whole = call_.results[i];
    results.push_back({{}, tiling(whole.layout.shape, labels[i])});
    specs.push_back(for_tile(whole, results[i].tiling.own_shape()));
    // A half type's sum is rounded once.
    if (is_program && is_half(whole.dtype) && reduced_axes(labels[i]) != 0) {
      specs.back().dtype = DType::Float32;
    }
  }
  const bool has_nothing = std::ranges::any_of(cuts_, [&](const Cut& cut) {
    return cut.parts[call_.grid->rank_at(call_.grid->coordinates, cut.axes)].empty();
  });
  TensorList locals;
  if (has_nothing) {
    for (const ResultSpec& spec : specs) {
      locals.push_back(
          blank(spec, inputs_.empty() ? Tensor() : inputs_[0]).fill_(neutral(reduce, spec.dtype)));
    }
  } else {
    locals = run_local(std::move(op), inputs_, specs);
  }
  std::vector<Tensor> partials;
  for (size_t i = 0; i < labels.size(); ++i) {
    const Axes axes = reduced_axes(labels[i]);
    partials.push_back(locals[i]);
    if (i + 1 == labels.size() || reduced_axes(labels[i + 1]) != axes) {
      combine(call_, std::exchange(partials, {}), reduce, axes);
    }
  }
  for (size_t i = 0; i < labels.size(); ++i)
    results[i].local = locals[i].to(call_.results[i].dtype);
  return results;
}

}  // namespace plait::distributed
