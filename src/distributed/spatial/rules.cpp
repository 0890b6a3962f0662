#include "distributed/spatial/rules.h"

#include <algorithm>
#include <unordered_map>

#include "core/arrival.h"
#include "core/autocast_state.h"
#include "core/split.h"
#include "distributed/communicate.h"
#include "distributed/spatial/descent.h"
#include "distributed/spatial/fetch.h"
#include "distributed/spatial/proposals.h"
#include "distributed/spatial/split_array.h"
#include "ops/decomposition.h"
#include "plait/grad_mode.h"

namespace plait {
namespace distributed {
namespace {

struct Entry {
  Rule rule = nullptr;
  bool (*decomposes)(const Op&, TensorSpan) = nullptr;
};

std::unordered_map<std::string_view, Entry>& table() {
  static auto& entries = *new std::unordered_map<std::string_view, Entry>;
  return entries;
}

/// For views that pick one position of each cut, and so reach every rank whole.
Results run_whole(const Call& call) {
  TensorList inputs;
  for (const Tiles& input : call.inputs) inputs.push_back(input.local);
  Results results;
  for (const Tensor& result : plait::apply(call.op, inputs)) {
    results.push_back({result, {call.grid, result.shape()}});
  }
  return results;
}

Entry entry_for(const Op& op, TensorSpan inputs) {
  const std::optional<KernelUse> use = op.kernel_use();
  if (!use) return {};
  if (const auto found = table().find(use->name); found != table().end()) return found->second;
  const auto is_cut = [](const Tensor& input) { return tiling_of(input) != nullptr; };
  return {std::ranges::any_of(inputs, is_cut) ? nullptr : run_whole};
}

std::shared_ptr<const Grid> grid_among(TensorSpan inputs, TensorSpan destinations) {
  for (const TensorSpan some : {inputs, destinations}) {
    const auto found = std::ranges::find_if(some, is_split_tensor);
    if (found != some.end()) return SplitArray::of(*found).tiles.tiling.grid;
  }
  return nullptr;
}

[[noreturn]] void refuse(const Op& op) {
  throw SplitRefusal(op.name(),
                     "cannot run on a tensor that is split over ranks; use mesh.gather() first and "
                     "mesh.split() on the result, or mesh.tile() for this rank's part alone");
}

TensorList run_parts(const Op& op, TensorSpan inputs, const ResultSpecs& results,
                     TensorSpan destinations) {
  const Proposals like_the_inputs(placements_of(inputs));
  TensorList values = op.decompose(inputs);
  if (values.empty()) refuse(op);
  return destinations.empty() ? conformed(std::move(values), results, inputs)
                              : deliver(std::move(values), destinations);
}

/// The destinations' tiles if a pointwise op can write them as they lie, and otherwise none.
Results writable_tiles(const Call& call, TensorSpan destinations) {
  Results tiles;
  for (const Tensor& destination : destinations) {
    std::optional<Tiles> found = tiles_in_place(call.op.name(), destination, call.grid);
    if (!found || (!tiles.empty() && found->tiling != tiles[0].tiling)) return {};
    tiles.push_back(std::move(*found));
  }
  return tiles;
}

}  // namespace

RuleRegistration::RuleRegistration(std::initializer_list<std::string_view> kernels, Rule rule,
                                   bool (*decomposes)(const Op&, TensorSpan)) {
  for (const std::string_view kernel : kernels) table()[kernel] = {rule, decomposes};
}

Tiling Call::keeping_whole(size_t input, DimSet dims) const {
  const Tiling& held = inputs[input].tiling;
  if (std::optional<Tiling> kept = held.keeping_whole(dims)) return std::move(*kept);
  throw SplitRefusal(
      op.name(),
      fmt::format("cannot run on a tensor of shape {} that is split over ranks, since one rank "
                  "would need all of it; use mesh.gather() first, and mesh.split() on the result",
                  held.shape));
}

Call Call::in_boxes() const {
  Call boxed = *this;
  for (Tiles& input : boxed.inputs) input = retiled(op.name(), input, input.tiling.boxed());
  return boxed;
}

Tensor Call::whole(size_t input) const {
  const Tiles& tiles = inputs[input];
  return tiles.tiling.cuts.empty() ? tiles.local
                                   : fetched(op.name(), tiles, {grid, tiles.tiling.shape});
}

void combine(const Call& call, const std::vector<Tensor>& partials, ReduceOp op, Axes axes) {
  if (axes == 0) return;
  // An op's results come in at most two dtypes, as a half type's loss and its total weight do.
  std::vector<Tensor> rest = partials;
  while (!rest.empty()) {
    const DType dtype = rest[0].dtype();
    const auto others = std::stable_partition(
        rest.begin(), rest.end(), [&](const Tensor& partial) { return partial.dtype() == dtype; });
    // The late write must not look like a change to a result that autograd has saved.
    std::vector<Tensor> alike;
    std::transform(rest.begin(), others, std::back_inserter(alike),
                   [](const Tensor& partial) { return partial.data(); });
    const Work work = all_reduce_together(call.op.name(), alike, alike, op, call.grid->lines[axes]);
    Arrivals::expect(alike, [work] { work.wait(); });
    rest.erase(rest.begin(), others);
  }
}

}  // namespace distributed

TensorList run_on_tiles(const Op& op, TensorSpan inputs, const ResultSpecs& results,
                        TensorSpan destinations) {
  using namespace distributed;
  const std::optional<ProgramUse> program = op.program_use();
  const auto [rule, decomposes] = entry_for(op, inputs);
  const auto has_format = [](const ResultSpec& result) { return result.format.has_value(); };
  if (std::ranges::any_of(results, has_format)) refuse(op);
  const NoGrad no_grad;
  const AutocastPause dtypes_are_settled;
  if (!program && (rule == nullptr || (decomposes != nullptr && decomposes(op, inputs)))) {
    return run_parts(op, inputs, results, destinations);
  }
  Call call{op, grid_among(inputs, destinations), {}, results};
  if (destinations.empty()) call.proposed = proposed_tiling(op, inputs, results);
  if (call.proposed && !call.grid) call.grid = call.proposed->grid;
  const Proposals none_for_tiles;
  const Tensor lineage = lineage_after(op, inputs, results, *call.grid);
  const CarryLineage compared(lineage);
  for (const Tensor& input : inputs) call.inputs.push_back(read_tiles(op.name(), input, call.grid));
  const Results written =
      program && program->reducer == Reducer::None ? writable_tiles(call, destinations) : Results();
  const Results tiles = program ? run_program(call, written) : rule(call);
  TensorList outputs(destinations.begin(), destinations.end());
  for (size_t i = 0; i < tiles.size() && written.empty(); ++i) {
    if (destinations.empty()) {
      outputs.push_back(joined_tiles(tiles[i], results[i].layout, lineage_of_result(lineage, i)));
    } else {
      write_tiles(op.name(), destinations[i], tiles[i]);
    }
  }
  for (size_t i = 0; i < destinations.size(); ++i) {
    note_write(destinations[i], lineage_of_result(lineage, i), results[i].layout);
  }
  return outputs;
}

}  // namespace plait
