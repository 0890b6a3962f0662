#pragma once

#include <pthread.h>

#include <cstdint>
#include <filesystem>
#include <optional>

namespace plait::cpu {

/// What the process's control groups allow, in version 1 or 2. The tightest ancestor counts.
struct ContainerLimits {
  std::optional<double> cores;
  std::optional<int64_t> memory_bytes;
};

/// Reads /proc and /sys beneath `root`.
ContainerLimits container_limits(const std::filesystem::path& root = "/");

/// The physical cores in the affinity mask, at most as many as the container's quota pays for.
/// The ranks of a job on one host share them.
int usable_cores();

/// Under OMP_PROC_BIND, OpenMP pins the first thread to one place, and new threads inherit that.
/// This lets `thread` use all of the places.
void leave_openmp_place(pthread_t thread);

/// The machine's memory, or the container's limit if that is lower.
int64_t usable_memory_bytes();

}  // namespace plait::cpu
