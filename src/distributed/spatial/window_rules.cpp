// Pooling and resampling. Their kernels find each window in the whole, and shift it into the tile.

#include <algorithm>
#include <array>

#include "distributed/spatial/fetch.h"
#include "distributed/spatial/local.h"
#include "distributed/spatial/rules.h"
#include "distributed/spatial/window.h"
#include "ops/attributes/pooling.h"
#include "ops/attributes/resampling.h"

namespace plait::distributed {
namespace {

/// Forward, the results are the axes' outputs. Backward they are the inputs, and a rank computes
/// all that the readers of its tile read, of which it keeps only the tile.
template <typename Attributes>
Results run_windows(const Call& given, bool is_backward) {
  const Call call = given.in_boxes();
  Attributes attributes = attributes_of<Attributes>(call.op);
  const Tiles& source = call.inputs[0];
  const int64_t rank = source.tiling.shape.rank();
  const auto axis = [&](int64_t dim) -> auto& {
    return *(forward_of(attributes).axes.end() - rank + dim);
  };
  const auto window = [&](int64_t dim) { return window_of(axis(dim), source.local.dtype()); };
  const Tiling result = call.proposed
                            ? call.proposed->boxed()
                            : tiling_of_result(source.tiling, call.results[0].layout.shape);
  Tiling needed = needed_for(result, source.tiling.shape, [&](int64_t dim, Range part) {
    return is_backward ? window(dim).readers_of(part) : window(dim).inputs_of(part);
  });
  // Where a gradient shrinks to one position, each rank reduces its own tile, and they add up.
  const Axes summed = is_backward && !call.proposed ? source.tiling.axes() & ~result.axes() : 0;
  for (const Cut& cut : source.tiling.cuts) {
    if ((cut.axes & summed) != 0) needed.add(cut);
  }
  const auto finished = [&](Results results) {
    combine(call, {results[0].local}, ReduceOp::Sum, summed);
    return results;
  };
  TensorList inputs;
  for (const Tiles& input : call.inputs) inputs.push_back(fetched(call.op.name(), input, needed));

  const Box tile = result.own_box();
  const Box read = needed.own_box();
  Results results;
  if (is_empty(read) || is_empty(tile)) {
    for (const ResultSpec& whole : call.results) {
      results.push_back({blank(for_tile(whole, shape_of(tile)), inputs[0]).zero_(), result});
    }
    return finished(std::move(results));
  }
  Box computed = tile;
  for (const Cut& cut : needed.cuts) {
    const int64_t dim = cut.dim;
    if (dim < 2) continue;
    if (is_backward) {
      const Range touched = window(dim).inputs_of(read[dim]);
      computed[dim] = {std::min(touched.begin, tile[dim].begin),
                       std::max(touched.end, tile[dim].end)};
    }
    const Range in = (is_backward ? computed : read)[dim];
    const Range out = (is_backward ? read : computed)[dim];
    axis(dim) = between(axis(dim), in, out);
  }
  ResultSpecs specs;
  for (const ResultSpec& whole : call.results) specs.push_back(for_tile(whole, shape_of(computed)));
  for (const Tensor& local : run_local(with_attributes(call.op, attributes), inputs, specs)) {
    results.push_back({computed == tile ? local : Piece{local, computed}.at(tile).clone(), result});
  }
  return finished(std::move(results));
}

template <typename Attributes, bool kIsBackward>
RuleRegistration windowed() {
  return {{Attributes::kName},
          [](const Call& call) { return run_windows<Attributes>(call, kIsBackward); }};
}

const RuleRegistration kRules[] = {
    windowed<MaxPoolAttributes, false>(),
    windowed<MaxPoolBackwardAttributes, true>(),
    windowed<AvgPoolAttributes, false>(),
    windowed<AvgPoolBackwardAttributes, true>(),
    {{ResampleAttributes::kName},
     [](const Call& call) {
       return run_windows<ResampleAttributes>(
           call, attributes_of<ResampleAttributes>(call.op).transposed);
     }},
};

}  // namespace
}  // namespace plait::distributed
