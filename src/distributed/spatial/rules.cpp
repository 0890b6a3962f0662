#include "distributed/spatial/rules.h"

#include <algorithm>
#include <unordered_map>

#include "core/autocast_state.h"
#include "core/split.h"
#include "distributed/communicate.h"
#include "distributed/spatial/descent.h"
#include "distributed/spatial/fetch.h"
#include "distributed/spatial/split_array.h"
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

Entry entry_for(const Op& op) {
  const std::optional<KernelUse> use = op.kernel_use();
  const auto found = use ? table().find(use->name) : table().end();
  return found == table().end() ? Entry() : found->second;
}

std::shared_ptr<const Grid> grid_among(TensorSpan inputs, TensorSpan destinations) {
  const TensorSpan some = std::ranges::any_of(inputs, is_split_tensor) ? inputs : destinations;
  return SplitArray::of(*std::ranges::find_if(some, is_split_tensor)).tiles.tiling.grid;
}

/// The destinations' tiles if a pointwise op can write them as they lie, and otherwise none.
Results writable_tiles(const Call& call, TensorSpan destinations) {
  Results tiles;
  for (const Tensor& destination : destinations) {
    Location location = locate(call.op.name(), destination, call.grid);
    if (location.picked != 0 || (!tiles.empty() && location.tiles.tiling != tiles[0].tiling)) {
      return {};
    }
    tiles.push_back(std::move(location.tiles));
  }
  return tiles;
}

}  // namespace

RuleRegistration::RuleRegistration(std::initializer_list<std::string_view> kernels, Rule rule,
                                   bool (*decomposes)(const Op&, TensorSpan)) {
  for (const std::string_view kernel : kernels) table()[kernel] = {rule, decomposes};
}

void Call::refuse(size_t input, int64_t dim) const {
  fail<NotImplementedError>(
      "{}: cannot run along dimension {} of a tensor of shape {}, which is split over ranks; use "
      "mesh.gather() first, and mesh.split() on the result",
      op.name(), dim, inputs[input].tiling.shape);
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
    const std::vector<Tensor> alike(rest.begin(), others);
    all_reduce_together(call.op.name(), alike, alike, op, call.grid->lines[axes]).wait();
    rest.erase(rest.begin(), others);
  }
}

}  // namespace distributed

bool decomposes_on_tiles(const Op& op, TensorSpan inputs) {
  const auto decomposes = distributed::entry_for(op).decomposes;
  return decomposes != nullptr && decomposes(op, inputs);
}

TensorList run_on_tiles(const Op& op, TensorSpan inputs, const ResultSpecs& results,
                        TensorSpan destinations) {
  using namespace distributed;
  const std::optional<ProgramUse> program = op.program_use();
  const Rule rule = entry_for(op).rule;
  const auto has_format = [](const ResultSpec& result) { return result.format.has_value(); };
  PLAIT_CHECK_AS(NotImplementedError,
                 (program || rule != nullptr) && std::ranges::none_of(results, has_format),
                 "{}: cannot run on a tensor that is split over ranks; use mesh.gather() first and "
                 "mesh.split() on the result, or mesh.tile() for this rank's part alone",
                 op.name());
  const NoGrad no_grad;
  const AutocastPause dtypes_are_settled;
  Call call{op, grid_among(inputs, destinations), {}, results};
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
