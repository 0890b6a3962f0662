#pragma once

#include <memory>
#include <vector>

#include "distributed/spatial/rules.h"

namespace plait::distributed {

/// The locality of an op without windows, written as for `einsum`: each dimension of each tensor
/// has a label, and dimensions with one label run together. A label that a result lacks is reduced
/// over.
class Labelled {
 public:
  /// For a dimension of which every rank needs all. If it is cut, its axes go to other dimensions.
  static constexpr int64_t kWhole = -1;

  /// 0, 1, 2 and so on, ending at `rank - 1`, and kWhole where `shape` has size 1 and so
  /// broadcasts.
  static Dims in_order(const Dims& shape, int64_t rank);
  static Dims in_order(const Dims& shape) { return in_order(shape, shape.rank()); }

  /// Cuts each label as the first input does that cuts it, or all as `only` does, whose labels are
  /// in order. Then it fetches the inputs that are cut otherwise.
  Labelled(const Call& call, const std::vector<Dims>& labels, const Tiling* only = nullptr);

  /// The inputs' tiles.
  TensorList& inputs() { return inputs_; }
  Tiling tiling(const Dims& shape, const Dims& labels) const;
  /// The axes along which a result with these labels is only partial.
  Axes reduced_axes(const Dims& labels) const;

  /// Runs `op` on the tiles, and combines partial results with `reduce`.
  Results run(std::unique_ptr<Op> op, const std::vector<Dims>& labels,
              ReduceOp reduce = ReduceOp::Sum) const;

 private:
  const Call& call_;
  /// With a label in place of each dimension.
  std::vector<Cut> cuts_;
  TensorList inputs_;
};

using Labels = std::vector<Dims>;

Labels for_inputs(const Call& call, const auto& label) {
  Labels labels;
  for (const Tiles& input : call.inputs) labels.push_back(label(input.tiling.shape));
  return labels;
}

Labels for_results(const Call& call, const auto& label) {
  Labels labels;
  for (const ResultSpec& result : call.results) labels.push_back(label(result.layout.shape));
  return labels;
}

/// For ops whose tensors all take their labels from their shapes.
Results run_by_shape(const Call& call, const auto& label) {
  return Labelled(call, for_inputs(call, label)).run(call.op.clone(), for_results(call, label));
}

}  // namespace plait::distributed
