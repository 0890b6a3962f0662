#pragma once

namespace plait {

/// This process's place in a job, from the variables that `mpirun` or `srun` has set.
struct JobPlace {
  int rank = 0;
  int size = 1;
  /// The ranks on this host, as far as the launcher says.
  int local_size = 1;
};

const JobPlace& place_in_job();

}  // namespace plait
