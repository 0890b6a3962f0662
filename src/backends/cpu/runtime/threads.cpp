#include "backends/cpu/runtime/threads.h"

#include <omp.h>
#include <pthread.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <memory>

#include "backends/cpu/runtime/limits.h"
#include "backends/cpu/runtime/rehearsal.h"
#include "backends/cpu/runtime/team.h"
#include "core/check.h"
#include "core/job.h"
#include "plait/runtime.h"

namespace plait {
namespace {

constexpr int64_t kMaxThreads = 1024;

/// Set once the thread's team is gone for good, as it is for the destructors of statics.
thread_local bool thread_is_ending = false;

/// Each thread that runs kernels has helpers of its own, so that none waits for another's job.
thread_local struct OwnTeam {
  std::unique_ptr<cpu::Team> team;

  ~OwnTeam() { thread_is_ending = true; }
} own;

struct ThreadCount {
  ThreadCount() {
    // A child has none of its parent's threads. So the team is ended before a fork, and each
    // process starts its own when it next needs one.
    pthread_atfork(
        [] {
          if (!thread_is_ending) own.team.reset();
          omp_pause_resource_all(omp_pause_soft);  // for a oneDNN that keeps OpenMP's threads
        },
        nullptr, nullptr);
    const char* text = std::getenv("OMP_NUM_THREADS");
    const int64_t asked = text != nullptr ? std::strtol(text, nullptr, 10) : 0;
    chosen = static_cast<int>(std::clamp<int64_t>(asked, 0, std::min<int64_t>(kMaxThreads, limit)));
  }

  int limit = omp_get_thread_limit();
  int cores = cpu::usable_cores();
  /// Zero unless the user has chosen a number.
  std::atomic<int> chosen;
};

ThreadCount& thread_count() {
  static ThreadCount count;
  return count;
}

}  // namespace

int get_num_threads() {
  const ThreadCount& count = thread_count();
  const int chosen = count.chosen.load(std::memory_order_relaxed);
  return chosen > 0 ? chosen : std::clamp(count.cores / ranks_sharing_cores(), 1, count.limit);
}

void set_num_threads(int64_t count) {
  PLAIT_CHECK(count > 0 && count <= kMaxThreads,
              "set_num_threads: expected a count in [1, {}], but got {}", kMaxThreads, count);
  thread_count().chosen = static_cast<int>(count);
}

namespace cpu {

int available_threads() {
  const bool is_alone = Team::place().team != nullptr || thread_is_ending ||
                        omp_in_parallel() != 0 || is_in_rehearsed_part();
  return is_alone ? 1 : get_num_threads();
}

void run_parts(int parts, FunctionRef<void(int)> job) {
  // Another thread may have lowered the count since `parts` was chosen.
  const int size = std::max(parts, get_num_threads());
  if (!own.team || own.team->size() != size) {
    own.team.reset();
    own.team = std::make_unique<Team>(size);
  }
  own.team->run(parts, job);
}

void parallel_for(int64_t count, int64_t grain, FunctionRef<void(int64_t, int64_t)> body) {
  const int64_t most = count <= grain ? 1 : count / std::max<int64_t>(grain, 1);
  const int64_t parts = most > 1 ? std::min<int64_t>(most, available_threads()) : 1;
  if (parts == 1) {
    if (count > 0) body(0, count);
    return;
  }
  const auto bound = [&](int64_t i) { return count / parts * i + std::min(i, count % parts); };
  const auto job = [&](int part) { body(bound(part), bound(part + 1)); };
  is_rehearsing() ? rehearse(most, static_cast<int>(parts), job)
                  : run_parts(static_cast<int>(parts), job);
}

void share_out(int64_t count, FunctionRef<void(Tasks&)> worker) {
  Tasks all(0, count);
  parallel_for(count, 1, [&](int64_t begin, int64_t end) {
    // Parts that run in turn must not leave all tasks to the first.
    Tasks own(begin, end);
    worker(is_rehearsing() ? own : all);
  });
}

}  // namespace cpu
}  // namespace plait
