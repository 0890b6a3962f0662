#include "backends/cpu/threads.h"

#include <omp.h>
#include <pthread.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <exception>

#include "backends/cpu/limits.h"
#include "core/check.h"
#include "plait/runtime.h"

namespace plait {
namespace {

/// OpenMP ends the process if it cannot start a thread, so absurd counts are refused here.
constexpr int64_t kMaxThreads = 1024;

std::atomic<int>& thread_count() {
  static std::atomic<int> count = [] {
    // A child has none of its parent's threads, and OpenMP would wait for them for ever. So the
    // pool is ended before a fork, and each process starts its own when it next needs one.
    pthread_atfork([] { omp_pause_resource_all(omp_pause_soft); }, nullptr, nullptr);
    const char* asked = std::getenv("OMP_NUM_THREADS");
    const int64_t count = asked != nullptr ? std::strtol(asked, nullptr, 10) : 0;
    return count > 0 ? static_cast<int>(std::min(count, kMaxThreads)) : cpu::usable_cores();
  }();
  return count;
}

}  // namespace

int get_num_threads() { return thread_count().load(std::memory_order_relaxed); }

void set_num_threads(int64_t count) {
  PLAIT_CHECK(count > 0 && count <= kMaxThreads,
              "set_num_threads: expected a count in [1, {}], but got {}", kMaxThreads, count);
  thread_count() = static_cast<int>(count);
}

namespace cpu {

int available_threads() { return omp_in_parallel() != 0 ? 1 : get_num_threads(); }

void parallel_for(int64_t count, int64_t grain, FunctionRef<void(int64_t, int64_t)> body) {
  const int64_t most = count <= grain ? 1 : count / std::max<int64_t>(grain, 1);
  const int threads = most > 1 ? available_threads() : 1;
  if (threads == 1) {
    if (count > 0) body(0, count);
    return;
  }
  std::exception_ptr failure;
  // The whole team takes part even if some of it is idle: resizing a team restarts its threads.
#pragma omp parallel num_threads(threads)
  {
    const int64_t parts = std::min<int64_t>(most, omp_get_num_threads());
    const int64_t part = omp_get_thread_num();
    const auto bound = [&](int64_t i) { return count / parts * i + std::min(i, count % parts); };
    try {
      if (part < parts) body(bound(part), bound(part + 1));
    } catch (...) {
#pragma omp critical(plait_failure)
      failure = std::current_exception();
    }
  }
  if (failure) std::rethrow_exception(failure);
}

OpenMpThreads::OpenMpThreads(int count) : previous_(omp_get_max_threads()) {
  omp_set_num_threads(count);
}

OpenMpThreads::~OpenMpThreads() { omp_set_num_threads(previous_); }

}  // namespace cpu
}  // namespace plait
