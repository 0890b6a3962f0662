#pragma once

#include "plait/distributed/group.h"
#include "plait/tensor.h"

namespace plait::distributed {

/// The eight ranks run clockwise from the top, and -1 is nobody. The four lengths are top, bottom,
/// left and right. A corner is as high and as wide as the two edges beside it.
///
///     7 0 1
///     6 . 2
///     5 4 3
struct Neighbors {
  Dims send_ranks;
  Dims send_lengths;
  Dims receive_ranks;
  Dims receive_lengths;

  /// Throws ValueError for what no tensor and no group would suit.
  void check() const;
};

/// Sends border strips of an (N, C, H, W) tensor, and returns it surrounded by the strips received.
/// An edge without a rank adds nothing. Only the ranks that it names take part. The gradient of
/// each strip goes back to its owner.
Tensor neighbor_exchange(const Tensor& input, const Neighbors& neighbors, const Group& group = {});

}  // namespace plait::distributed
