#pragma once

#include <atomic>
#include <cstdint>
#include <optional>

#include "core/function_ref.h"

namespace plait::cpu {

/// About as many simple operations as repay waking another thread.
inline constexpr int64_t kGrainElements = 32768;

/// Splits [0, count) into one range per thread, each at least `grain` long, and calls
/// `body(begin, end)` for each. An exception is rethrown in the caller. Nested calls run in line.
void parallel_for(int64_t count, int64_t grain, FunctionRef<void(int64_t, int64_t)> body);

/// A range of numbers, each of which goes to the first thread that asks for it.
class Tasks {
 public:
  Tasks(int64_t begin, int64_t end) : end_(end), next_(begin) {}

  std::optional<int64_t> next() {
    const int64_t task = next_.fetch_add(1, std::memory_order_relaxed);
    return task < end_ ? std::optional(task) : std::nullopt;
  }

 private:
  int64_t end_;
  std::atomic<int64_t> next_;
};

/// Has each thread take tasks until none is left, so that a slow core holds nobody up.
void share_out(int64_t count, FunctionRef<void(Tasks&)> worker);

/// The `grain` for items that each take `work` simple operations.
constexpr int64_t grain_for(int64_t work) { return kGrainElements / (work < 1 ? 1 : work) + 1; }

/// The threads that a kernel may use here: `get_num_threads()`, or 1 inside `parallel_for` or the
/// program's own OpenMP region.
int available_threads();

/// Calls `job(part)` for each of `parts`, at most `available_threads()`, on this thread's team.
/// Parts may wait for each other.
void run_parts(int parts, FunctionRef<void(int)> job);

}  // namespace plait::cpu
