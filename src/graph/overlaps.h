#pragma once

#include <cstdint>
#include <vector>

#include "core/op.h"

namespace plait::graph {

/// How one of a graph's inputs shares memory with others, where one of them is written. A graph is
/// right only for inputs that overlap as the traced ones did.
struct Overlap {
  /// The input whose memory starts first; this one itself if it overlaps none.
  size_t leader = 0;
  /// How far after the leader this one starts.
  int64_t bytes = 0;
  /// Whether it has the leader's storage and dtype, so that one buffer can stand for both.
  bool is_alike = true;

  friend bool operator==(const Overlap&, const Overlap&) = default;
};

/// One for each input.
std::vector<Overlap> find_overlaps(TensorSpan inputs, const std::vector<bool>& is_written);

}  // namespace plait::graph
