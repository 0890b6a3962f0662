#pragma once

#include <pthread.h>

#include <atomic>
#include <string_view>

#include "core/check.h"

namespace plait::devices {

/// Notices a fork, which leaves a driver's threads and its hold on the device behind.
class ForkGuard {
 public:
  bool has_forked() const { return forks() != forks_at_start_; }

  void check(std::string_view type) const {
    PLAIT_CHECK(!has_forked(),
                "device: cannot use '{}' in a process that was forked after its driver had "
                "started. Use the 'spawn' or 'forkserver' start method, as in "
                "DataLoader(..., multiprocessing_context='spawn')",
                type);
  }

 private:
  static int forks() {
    static std::atomic<int> count = 0;
    [[maybe_unused]] static const int kWatching = pthread_atfork(nullptr, nullptr, [] { ++count; });
    return count.load(std::memory_order_relaxed);
  }

  int forks_at_start_ = forks();
};

}  // namespace plait::devices
