#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>

#include "core/function_ref.h"

namespace plait::cpu {

/// How one thread waits for others. Waking a sleeper can take longer than a kernel, above all on a
/// virtual machine, so it spins for as long as nobody else wants its core, and sleeps otherwise.
class Waiter {
 public:
  /// `is_ready` must read atomics, and whoever makes it true must then call `wake`.
  void wait(FunctionRef<bool()> is_ready);

  /// Costs one load unless the thread sleeps. If it is not ready after all, it spins again.
  void wake() {
    if (is_asleep_.load() != 0) rouse();
  }

 private:
  using Clock = std::chrono::steady_clock;

  bool spin(FunctionRef<bool()> is_ready);
  void rouse();

  /// A futex.
  std::atomic<uint32_t> is_asleep_ = 0;
  Clock::time_point core_is_shared_until_;
};

}  // namespace plait::cpu
