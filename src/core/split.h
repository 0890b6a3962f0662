#pragma once

#include <memory>
#include <string_view>

#include "core/op.h"
#include "core/tensor_impl.h"

// How ops and autograd reach tensors that are split over ranks. Such a tensor has the layout of
// the whole over a storage without memory, so that code which knows nothing of tiles is either
// right or fails. src/distributed/spatial defines these.

namespace plait {

struct Tiling;

inline bool is_split_tensor(const Tensor& tensor) {
  return tensor.defined() && tensor.impl().storage->split() != nullptr;
}

/// Null for an ordinary tensor.
std::shared_ptr<const Tiling> tiling_of(const Tensor& tensor);

/// The same values in these tiles, or with null whole on every rank.
Tensor tiled_as(const Tensor& tensor, const std::shared_ptr<const Tiling>& tiling);

}  // namespace plait
