#pragma once

#include <sys/types.h>

#include <cstdint>
#include <deque>
#include <memory>
#include <vector>

#include "vision/batch.h"

namespace plait::vision {

/// Threads that load batches, all working on the oldest one first.
///
/// They need no interpreter's lock, and may still run while the process exits. A forked child
/// starts its own, which load the pending batches again. Calls must not overlap, except while one
/// waits in `host().run_unlocked`.
class BatchQueue {
 public:
  /// Checks the settings. The threads start with the first batch.
  BatchQueue(Pipeline pipeline, int64_t threads);
  BatchQueue(const BatchQueue&) = delete;
  BatchQueue& operator=(const BatchQueue&) = delete;
  ~BatchQueue();

  void submit(std::vector<Job> jobs);
  /// Whether the oldest batch is loaded within `seconds`. The host can interrupt the wait.
  bool wait(double seconds);
  /// Waits for the oldest batch and removes it; see `Batch::finish`.
  Tensor take(const Fallback& fallback = {});
  /// Forgets all batches.
  void discard();
  /// Also ends the threads, each after its current image. Another batch would start them again.
  void close();

 private:
  class Pool;

  /// In a forked child, lets go of the parent's threads and batches, and returns their jobs.
  std::vector<std::vector<Job>> leave_parent();
  void resume_in_child();

  std::shared_ptr<const Pipeline> pipeline_;
  int64_t threads_;
  pid_t process_;
  std::unique_ptr<Pool> pool_;
  std::deque<std::shared_ptr<Batch>> batches_;
};

}  // namespace plait::vision
