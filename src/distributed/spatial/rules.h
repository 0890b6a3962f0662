#pragma once

#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include "core/op.h"
#include "distributed/spatial/tiling.h"
#include "plait/distributed/collectives.h"

// Each op that can run on split tensors states its locality in a rule.

namespace plait::distributed {

/// An op whose shape rule has already accepted the whole tensors.
struct Call {
  const Op& op;
  std::shared_ptr<const Grid> grid;
  std::vector<Tiles> inputs;
  const ResultSpecs& results;

  /// Tiles for a result that is far larger than its inputs; see proposals.h.
  std::optional<Tiling> proposed{};

  /// The tiles of an input in which these dimensions are whole. Throws if it has no others.
  Tiling keeping_whole(size_t input, DimSet dims) const;
  /// With the inputs in tiles that are boxes.
  Call in_boxes() const;
  /// All of a small input, such as a weight.
  Tensor whole(size_t input) const;
};

using Results = std::vector<Tiles>;
using Rule = Results (*)(const Call&);

/// Makes `rule` that of the kernels with these names. With `decomposes`, the op runs as its
/// decomposition wherever that returns true, as one without a rule always does.
struct RuleRegistration {
  RuleRegistration(std::initializer_list<std::string_view> kernels, Rule rule,
                   bool (*decomposes)(const Op&, TensorSpan inputs) = nullptr);
};

/// Pointwise ops and reductions. With `destinations` that are cut alike, it writes those.
Results run_program(const Call& call, const Results& destinations);

/// Combines in place the partial results of the ranks along `axes`. In a backward pass it does
/// not wait: their first use does.
void combine(const Call& call, const std::vector<Tensor>& partials, ReduceOp op, Axes axes);

}  // namespace plait::distributed

namespace plait {

/// Computes the results outside autograd, or throws if the op cannot run on tiles.
TensorList run_on_tiles(const Op& op, TensorSpan inputs, const ResultSpecs& results,
                        TensorSpan destinations);

}  // namespace plait
