#include "distributed/spatial/proposals.h"

#include <algorithm>
#include <utility>

#include "core/split.h"
#include "distributed/spatial/rank_local.h"
#include "distributed/spatial/split_array.h"
#include "ops/attributes/creation.h"
#include "ops/attributes/indexing.h"
#include "ops/attributes/join.h"
#include "ops/attributes/resampling.h"

namespace plait::distributed {
namespace {

/// Smaller tensors cost little memory, and are often tables that every rank needs.
constexpr int64_t kLeastElements = 1 << 14;
constexpr size_t kMostProposals = 64;
constexpr Axes kDataAxis = 1;

const Tiling& tiling_in(const std::shared_ptr<const Placement>& placement) {
  return *static_cast<const InTiles&>(*placement).tiling;
}

int64_t distinct_elements(const Tensor& tensor) {
  int64_t count = tensor.defined() ? 1 : 0;
  for (int64_t d = 0; count > 0 && d < tensor.dim(); ++d) {
    if (tensor.stride(d) != 0) count *= tensor.size(d);
  }
  return count;
}

/// The inputs from which the op fills its result, if it is one whose rule heeds a proposal.
std::optional<TensorSpan> sources_of(const Op& op, TensorSpan inputs, DType dtype) {
  if (const std::optional<ProgramUse> use = op.program_use()) {
    return use->reducer == Reducer::None ? std::optional(inputs) : std::nullopt;
  }
  const std::optional<KernelUse> use = op.kernel_use();
  const std::string_view name = use ? use->name : "";
  if (name == ScatterAttributes::kName) return inputs.first(1);
  if (name == CatAttributes::kName || name == ResampleAttributes::kName ||
      (name == ArangeAttributes::kName && dtype == DType::Int64)) {
    return inputs;
  }
  return std::nullopt;
}

/// The cuts of `model` on dimensions of the same sizes, in the same order. A batch's size says too
/// little, so it counts only beside others.
std::optional<Tiling> matched(const Tiling& model, const Dims& shape) {
  if (model.shape == shape) return model;
  if (model.axes() == kDataAxis) return std::nullopt;
  const int64_t shift = shape.rank() - model.shape.rank();
  const bool ends_alike = std::ranges::all_of(model.cuts, [&](const Cut& cut) {
    return cut.axes == kDataAxis ||
           (cut.dim + shift >= 0 && shape[cut.dim + shift] == model.shape[cut.dim]);
  });
  Tiling result{model.grid, shape};
  const int64_t* next = shape.begin();
  for (int64_t dim = 0; dim < model.shape.rank(); ++dim) {
    const Axes axes = model.axes_of(dim);
    if (axes == 0) continue;
    const int64_t* found = ends_alike && axes != kDataAxis
                               ? shape.begin() + dim + shift
                               : std::find(next, shape.end(), model.shape[dim]);
    if (axes == kDataAxis && (found == shape.end() || found != shape.begin() + dim)) continue;
    if (found < next || found == shape.end()) return std::nullopt;
    for (Cut cut : model.cuts) {
      if (std::exchange(cut.dim, found - shape.begin()) == dim) result.add(std::move(cut));
    }
    next = found + 1;
  }
  return result;
}

}  // namespace

std::optional<Tiling> proposed_tiling(const Op& op, TensorSpan inputs, const ResultSpecs& results) {
  const Proposals::List& proposals = Proposals::in_force();
  const Layout& layout = results[0].layout;
  if (proposals.empty() || layout.numel() < kLeastElements || results[0].format)
    return std::nullopt;
  const std::optional<TensorSpan> sources = sources_of(op, inputs, results[0].dtype);
  if (!sources || any_rank_local(inputs)) return std::nullopt;
  int64_t given = 0;
  for (const Tensor& source : *sources) given += distinct_elements(source);
  if (given > layout.numel() / 4) return std::nullopt;
  Axes covered = 0;
  for (const Tensor& source : *sources) {
    if (const std::shared_ptr<const Tiling> own = tiling_of(source)) covered |= own->axes();
  }
  // The last of those that cut along most axes.
  std::optional<Tiling> best;
  for (size_t i = proposals.size(); i-- > 0;) {
    const Tiling& model = tiling_in(proposals[i]);
    const auto is_foreign = [&](const Tensor& input) {
      return is_split_tensor(input) && SplitArray::of(input).tiles.tiling.grid != model.grid;
    };
    if ((model.axes() & ~covered) == 0 || std::ranges::any_of(inputs, is_foreign)) continue;
    std::optional<Tiling> tiling = matched(model, layout.shape);
    if (tiling && tiling->axes() != covered && (covered & ~tiling->axes()) == 0) {
      covered = tiling->axes();
      best = std::move(tiling);
    }
  }
  return best;
}

void propose(const Tensor& result) {
  Proposals::List& proposals = Proposals::in_force();
  std::shared_ptr<const Placement> placement = proposals.empty() ? nullptr : placement_of(result);
  if (!placement) return;
  std::erase_if(proposals,
                [&](const auto& other) { return tiling_in(other) == tiling_in(placement); });
  // The first is a model's input, which its output is often like.
  if (proposals.size() == kMostProposals) proposals.erase(proposals.begin() + 1);
  proposals.push_back(std::move(placement));
}

}  // namespace plait::distributed
