#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <vector>

#include "plait/graph.h"
#include "plait/tensor.h"

namespace plait {

struct TiledOptions {
  /// The bytes that a run may use beside the function's weights.
  int64_t memory = 500'000'000;
  /// Where the function gets its inputs.
  Device device{};
};

/// How a run reaches its arrays. A `part` is a contiguous tensor on the CPU, whose first element
/// lies at `start` in the array. An exception from any of these ends the run.
struct TiledArrays {
  /// Fills `part` from an input.
  std::function<void(size_t input, const Dims& start, const Tensor& part)> read;
  /// Gets each element of each output once.
  std::function<void(size_t output, const Dims& start, const Tensor& part)> write;
  /// Optional. It is called after each of the `tile_count()` tiles.
  std::function<void()> advance{};
};

/// Runs a function without gradients on arrays that are too large for memory, one tile at a time,
/// and gives what it would give for the whole arrays. Copying one copies the handle.
class Tiled {
 public:
  /// Traces `function` for inputs with the shapes and dtypes of `examples`, which are best made on
  /// the meta device, and chooses the tiles. Throws if there are none that are exact and fit.
  Tiled(const TensorFunction& function, const std::vector<Tensor>& examples,
        const TiledOptions& options = {});

  /// On the meta device.
  const std::vector<Tensor>& outputs() const;
  /// Statistics of a whole array take passes of their own, before the one that writes.
  int64_t pass_count() const;
  /// Of all passes together.
  int64_t tile_count() const;
  /// The memory that a run is expected to need, which is within the options'.
  int64_t planned_bytes() const;
  /// Roughly how many times the function's work a run does, with its halos and its passes.
  double relative_work() const;

  /// It sees the weights' current values, and changes neither those nor the inputs.
  void run(const TiledArrays& arrays) const;

 private:
  struct Plan;
  std::shared_ptr<const Plan> plan_;
};

}  // namespace plait
