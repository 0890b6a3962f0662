#pragma once

#include <functional>
#include <memory>

#include "core/op.h"
#include "distributed/box.h"
#include "ops/attributes/pooling.h"

namespace plait::tiled {

/// Makes something small of a tensor that it sees piece by piece. The pieces share out the tensor,
/// and come in the row-major order of some order of its dimensions.
class Collector {
 public:
  virtual ~Collector() = default;
  virtual void take(const distributed::Piece& piece) = 0;
  /// They may have a wider dtype, and further dimensions of size 1.
  virtual TensorList results() const = 0;
};

/// Each run has collectors of its own.
using MakeCollector = std::function<std::unique_ptr<Collector>()>;

/// The tensor itself.
MakeCollector collect_values(const Dims& shape);
/// Its reduction over the dimensions in which `shape` has size 1.
MakeCollector collect_totals(const Dims& shape, Reducer reducer);
/// Its mean and its biased variance over those.
MakeCollector collect_moments(const Dims& shape);
/// Its pooling to `shape`, with the maxima unless there is an `average`. No axis has a dilation.
MakeCollector collect_windows(const Dims& shape, const PoolAxes& axes,
                              const std::optional<AvgPoolAttributes>& average);

}  // namespace plait::tiled
