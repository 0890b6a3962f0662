#include "core/job.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdlib>

namespace plait {
namespace {

struct Variables {
  Launcher launcher;
  const char* rank;
  const char* size;
  const char* local_size;
};

/// Slurm's come last, since a launcher within an allocation leaves them set.
constexpr std::array<Variables, 4> kVariables = {{
    {Launcher::Plait, "PLAIT_RUN_RANK", "PLAIT_RUN_WORLD_SIZE", "LOCAL_WORLD_SIZE"},
    {Launcher::Mpi, "OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_SIZE"},
    {Launcher::Mpi, "PMI_RANK", "PMI_SIZE", "MPI_LOCALNRANKS"},
    {Launcher::Mpi, "SLURM_PROCID", "SLURM_STEP_NUM_TASKS", "SLURM_STEP_TASKS_PER_NODE"},
}};

std::atomic<int> sharing_ranks = 1;

int number_in(const char* variable) {
  const char* text = std::getenv(variable);
  return text == nullptr ? -1 : static_cast<int>(std::strtol(text, nullptr, 10));
}

}  // namespace

const JobPlace& place_in_job() {
  static const JobPlace place = [] {
    for (const auto& [launcher, rank, size, local_size] : kVariables) {
      const JobPlace found{number_in(rank), number_in(size), std::max(1, number_in(local_size)),
                           launcher};
      if (found.rank >= 0 && found.rank < found.size) return found;
    }
    return JobPlace();
  }();
  return place;
}

void share_cores(int ranks) {
  if (place_in_job().local_size == 1) sharing_ranks = ranks;
}

int ranks_sharing_cores() { return sharing_ranks.load(std::memory_order_relaxed); }

}  // namespace plait
