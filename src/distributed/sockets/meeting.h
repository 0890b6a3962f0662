#pragma once

#include <vector>

#include "distributed/sockets/socket.h"
#include "plait/distributed/group.h"

namespace plait::distributed {

struct Connections {
  /// One for each rank. This rank's own is closed.
  std::vector<Socket> sockets;
  /// How many of the ranks are on this host.
  int local_size = 1;
};

/// Connects this rank to every other one. They all come to rank 0, which tells them each other's
/// addresses. Nothing listens any more once it returns. Call it within `run_unlocked`.
Connections connect_ranks(const Meeting& meeting, Seconds timeout);

}  // namespace plait::distributed
