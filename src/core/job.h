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

/// Takes as threads this process's share of the cores, among so many ranks. It does nothing if the
/// user has chosen a number, or a launcher has told the ranks already. The CPU back end defines it.
void share_cores(int ranks);

}  // namespace plait
