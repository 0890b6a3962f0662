#include "core/job.h"

#include <algorithm>
#include <array>
#include <cstdlib>

namespace plait {
namespace {

/// Slurm's comes last, since `mpirun` within an allocation leaves its variables set.
constexpr std::array<std::array<const char*, 3>, 3> kVariables = {{
    {"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_SIZE"},
    {"PMI_RANK", "PMI_SIZE", "MPI_LOCALNRANKS"},
    {"SLURM_PROCID", "SLURM_STEP_NUM_TASKS", "SLURM_STEP_TASKS_PER_NODE"},
}};

int number_in(const char* variable) {
  const char* text = std::getenv(variable);
  return text == nullptr ? -1 : static_cast<int>(std::strtol(text, nullptr, 10));
}

}  // namespace

const JobPlace& place_in_job() {
  static const JobPlace place = [] {
    for (const auto& [rank, size, local_size] : kVariables) {
      const JobPlace found{number_in(rank), number_in(size), std::max(1, number_in(local_size))};
      if (found.rank >= 0 && found.rank < found.size) return found;
    }
    return JobPlace();
  }();
  return place;
}

}  // namespace plait
