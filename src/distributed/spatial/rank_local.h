#pragma once

#include <cstdint>
#include <span>
#include <string_view>

#include "core/marker.h"
#include "plait/tensor.h"

// A rank's tile of a split tensor is rank-local, and so is all that is computed from it. A weight
// that met such a tensor would get only this rank's part of its gradient, so that is refused.

namespace plait {

class Op;

enum class Locality : uint8_t {
  None,
  /// One number that stands for a tile, such as its sum.
  Term,
  Tile,
  /// A Tile of a tensor that is split along other dimensions than `wrap` would join.
  OddTile,
  /// A Term plus an ordinary number that requires a gradient. That gradient is whole as long as it
  /// does not depend on the tile, so this may only be added to and scaled.
  MixedSum,
};

Locality locality_of(const Tensor& tensor);
void set_locality(const Tensor& tensor, Locality locality);

inline bool any_rank_local(std::span<const Tensor> tensors) {
  if (active_marker.load(std::memory_order_relaxed) == nullptr) return false;
  for (const Tensor& tensor : tensors) {
    if (locality_of(tensor) != Locality::None) return true;
  }
  return false;
}

/// That of the results of an op with a rank-local input. The first result has `shape`. Throws if a
/// weight would get a partial gradient.
Locality locality_after(const Op& op, std::span<const Tensor> inputs,
                        std::span<const Tensor> destinations, const Dims& shape, bool records);

/// For a step on a rank-local tensor that autograd records. Throws if the gradient of one of these
/// operands would reach a weight that is not shared.
void refuse_partial_gradients(std::string_view op, std::span<const Tensor> operands);

}  // namespace plait
