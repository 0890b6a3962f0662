#pragma once

#include <memory>

#include "distributed/transport.h"

namespace plait::distributed {

/// Loads the MPI that goes with this process's launcher, and the plug-in for that one's family.
/// `leave` is as for `plait_open_transport`.
std::unique_ptr<Transport> open_mpi(void (*leave)());

}  // namespace plait::distributed
