#include "backends/cpu/runtime/limits.h"

#include <fmt/core.h>
#include <omp.h>
#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <fstream>
#include <set>
#include <string>
#include <thread>
#include <vector>

#include "core/job.h"

namespace plait::cpu {
namespace {

namespace fs = std::filesystem;

/// Zero where a number is missing or is "max", which both mean no limit.
std::pair<int64_t, int64_t> read_numbers(const fs::path& file) {
  std::pair<int64_t, int64_t> numbers;
  std::ifstream(file) >> numbers.first >> numbers.second;
  return numbers;
}

template <typename T>
void tighten(std::optional<T>& limit, T value) {
  if (value > 0) limit = std::min(limit.value_or(value), value);
}

void read_group(const fs::path& group, ContainerLimits& limits) {
  const std::pair<int64_t, int64_t> first_version = {
      read_numbers(group / "cpu.cfs_quota_us").first,
      read_numbers(group / "cpu.cfs_period_us").first};
  for (const auto& [quota, period] : {read_numbers(group / "cpu.max"), first_version}) {
    if (period > 0) tighten(limits.cores, static_cast<double>(quota) / static_cast<double>(period));
  }
  for (const char* name : {"memory.max", "memory.limit_in_bytes"}) {
    tighten(limits.memory_bytes, read_numbers(group / name).first);
  }
}

/// The processors that OpenMP may pin threads to, if it pins them.
std::optional<cpu_set_t> openmp_places() {
  if (omp_get_proc_bind() == omp_proc_bind_false || omp_get_num_places() == 0) return std::nullopt;
  cpu_set_t mask{};
  for (int place = 0; place < omp_get_num_places(); ++place) {
    std::vector<int> processors(omp_get_place_num_procs(place));
    omp_get_place_proc_ids(place, processors.data());
    for (const int processor : processors) CPU_SET(processor, &mask);
  }
  return mask;
}

/// Hardware threads of one core share its vector units, so only one of them counts.
int physical_cores(pid_t process) {
  cpu_set_t mask;
  if (sched_getaffinity(process, sizeof(mask), &mask) != 0) {
    return static_cast<int>(std::thread::hardware_concurrency());
  }
  if (process == 0) mask = openmp_places().value_or(mask);
  std::set<int> cores;
  for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
    if (!CPU_ISSET(cpu, &mask)) continue;
    int first_sibling = cpu;
    std::ifstream(
        fmt::format("/sys/devices/system/cpu/cpu{}/topology/thread_siblings_list", cpu)) >>
        first_sibling;
    cores.insert(first_sibling);
  }
  return static_cast<int>(cores.size());
}

}  // namespace

ContainerLimits container_limits(const fs::path& root) {
  ContainerLimits limits;
  std::ifstream memberships(root / "proc/self/cgroup");
  // Each line is "number:controllers:path"; version 2 names no controllers.
  for (std::string number, controllers, path; std::getline(memberships, number, ':') &&
                                              std::getline(memberships, controllers, ':') &&
                                              std::getline(memberships, path);) {
    fs::path group = root / "sys/fs/cgroup" / controllers;
    read_group(group, limits);
    for (const fs::path& part : fs::path(path).relative_path()) read_group(group /= part, limits);
  }
  return limits;
}

int usable_cores() {
  const int cores = physical_cores(0);
  const int ranks = place_in_job().local_size;
  // A launcher may bind a rank to cores that others use too. It has all of the job's itself.
  const int shared = ranks > 1 ? std::max(cores, physical_cores(getppid())) : cores;
  const double quota = std::min<double>(container_limits().cores.value_or(shared), shared);
  return std::clamp(static_cast<int>(std::lround(quota)) / ranks, 1, std::max(cores, 1));
}

void leave_openmp_place(pthread_t thread) {
  if (const auto mask = openmp_places()) pthread_setaffinity_np(thread, sizeof(*mask), &*mask);
}

int64_t usable_memory_bytes() {
  const int64_t physical = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGE_SIZE);
  return std::min(physical, container_limits().memory_bytes.value_or(physical));
}

}  // namespace plait::cpu
