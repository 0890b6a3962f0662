#pragma once

#include <cstdint>

namespace plait {

/// `Plait` is `plait.run`, when it has started the processes itself.
enum class Launcher : uint8_t { None, Mpi, Plait };

/// This process's place in a job, from the variables that its launcher has set.
struct JobPlace {
  int rank = 0;
  int size = 1;
  /// The ranks on this host, as far as the launcher says.
  int local_size = 1;
  Launcher launcher = Launcher::None;
};

const JobPlace& place_in_job();

/// Notes that so many ranks, which have met without a launcher, share this host's cores. It does
/// nothing if a launcher has told the ranks already.
void share_cores(int ranks);
/// That number, by which the default count of threads is divided.
int ranks_sharing_cores();

}  // namespace plait
