#pragma once

#include <utility>
#include <vector>

#include "core/node.h"

namespace plait {

/// Holds the later work of the stream `waiting` back until `awaited` has done what it has now. The
/// code that provides streams sets it.
extern void (*wait_for_stream)(Device device, int waiting, int awaited);

/// A backward pass runs on its caller's streams. This orders it after the forward pass, and before
/// what the streams of that pass do next.
class ForwardStreams {
 public:
  /// Call it before the node runs.
  void await(const Node& node);
  /// Call it once the pass has queued all of its work.
  void rejoin() const;

 private:
  std::vector<std::pair<Device, int>> awaited_;
};

}  // namespace plait
