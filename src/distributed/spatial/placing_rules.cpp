// The rules of ops that only move values to other positions.

#include <algorithm>

#include "distributed/spatial/fetch.h"
#include "distributed/spatial/labels.h"
#include "distributed/spatial/local.h"
#include "ops/attributes/flip.h"
#include "ops/attributes/join.h"
#include "ops/attributes/pad.h"

namespace plait::distributed {
namespace {

Tiles blank_result(const Call& call, const Tiles& model) {
  const Tiling tiling =
      call.proposed ? call.proposed->boxed() : model.tiling.resized(call.results[0].layout.shape);
  return {blank(for_tile(call.results[0], tiling.own_shape()), model.local), tiling};
}

/// Copies `source` into `result`, where it starts at `origin`.
void place(const Call& call, const Tiles& result, const Tiles& source, const Dims& origin) {
  Tiling wanted{call.grid, source.tiling.shape, result.tiling.cuts};
  for (Cut& cut : wanted.cuts) {
    for (Range& part : cut.parts) part = part.shifted(-origin[cut.dim]);
  }
  Piece destination = result.piece();
  for (size_t d = 0; d < origin.size(); ++d)
    destination.box[d] = destination.box[d].shifted(-origin[d]);
  Fetch(call.op.name(), source, wanted).paste(destination);
}

/// The other modes are joined from slices, in ops/shape/pad.cpp.
Results pad_constant(const Call& given) {
  const Call call = given.in_boxes();
  const auto& attributes = attributes_of<PadAttributes>(call.op);
  PLAIT_CHECK_AS(NotImplementedError, attributes.mode == PadMode::Constant,
                 "pad: expected a constant border for a split gradient");
  const Tiles result = blank_result(call, call.inputs[0]);
  result.local.fill_(attributes.value);
  place(call, result, call.inputs[0], attributes.before);
  return {result};
}

Results cat(const Call& given) {
  const int64_t dim = attributes_of<CatAttributes>(given.op).dim;
  const auto cut = std::ranges::find_if(
      given.inputs, [&](const Tiles& input) { return input.tiling.cut_of(dim) != nullptr; });
  if (cut == given.inputs.end() && !given.proposed) {
    Dims labels = Labelled::in_order(given.results[0].layout.shape);
    labels[dim] = Labelled::kWhole;
    return Labelled(given, std::vector(given.inputs.size(), labels))
        .run(given.op.clone(), {labels});
  }
  const Call call = given.in_boxes();
  const Tiles result =
      blank_result(call, call.inputs[call.proposed ? 0 : cut - given.inputs.begin()]);
  Dims origin = Dims::filled(result.tiling.shape.size(), 0);
  for (const Tiles& input : call.inputs) {
    place(call, result, input, origin);
    origin[dim] += input.tiling.shape[dim];
  }
  return {result};
}

Results flip(const Call& given) {
  const Call call = given.in_boxes();
  const DimSet dims = attributes_of<FlipAttributes>(call.op).dims;
  const Tiles& source = call.inputs[0];
  Tiles mirrored{run_local(call.op.clone(), {&source.local, 1},
                           {for_tile(call.results[0], source.local.shape())})[0],
                 source.tiling};
  for (Cut& cut : mirrored.tiling.cuts) {
    if (!dims.contains(cut.dim)) continue;
    const int64_t size = source.tiling.shape[cut.dim];
    for (Range& part : cut.parts) part = {size - part.end, size - part.begin};
  }
  return {{fetched(call.op.name(), mirrored, source.tiling), source.tiling}};
}

const RuleRegistration kRules[] = {{{PadAttributes::kName}, pad_constant},
                                   {{CatAttributes::kName}, cat},
                                   {{FlipAttributes::kName}, flip}};

}  // namespace
}  // namespace plait::distributed
