#include "backends/cpu/runtime/waiter.h"

#include <hwy/cache_control.h>
#include <linux/futex.h>
#include <sched.h>
#include <strings.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cstdlib>

#include "backends/cpu/runtime/read_ahead.h"

namespace plait::cpu {
namespace {

using namespace std::chrono_literals;

/// Spans the gap between two ops, and is all that a shared core is spun on.
constexpr auto kShortSpin = 20us;
/// Spans the serial parts of a training step.
constexpr auto kLongSpin = 10ms;
/// A thread that holds the core for this long has work, and is no passing interruption.
constexpr auto kRivalsTurn = 200us;
constexpr auto kSharedFor = 20ms;

bool is_passive() {
  static const bool kIsPassive = [] {
    const char* policy = std::getenv("OMP_WAIT_POLICY");
    return policy != nullptr && strcasecmp(policy, "passive") == 0;
  }();
  return kIsPassive;
}

/// How often this thread has given its core to another without sleeping. Time that a virtual
/// machine's host takes does not count, and must not: sleeping is at its slowest then.
int64_t turns_given() {
  rusage usage{};
  getrusage(RUSAGE_THREAD, &usage);
  return usage.ru_nivcsw;
}

}  // namespace

bool Waiter::spin(FunctionRef<bool()> is_ready) {
  constexpr int kChecksPerClock = 16;
  const Clock::time_point start = Clock::now();
  for (Clock::time_point now = start; now - start < kLongSpin;) {
    for (const auto end = now + kShortSpin; now < end; now = Clock::now()) {
      for (int check = 0; check < kChecksPerClock; ++check) {
        if (is_ready()) return true;
        read_ahead();
        hwy::Pause();
      }
    }
    if (now < core_is_shared_until_) return false;
    const int64_t turns = turns_given();
    sched_yield();
    const Clock::time_point back = Clock::now();
    if (back - now > kRivalsTurn && turns_given() > turns)
      core_is_shared_until_ = back + kSharedFor;
    now = back;
  }
  return false;
}

void Waiter::wait(FunctionRef<bool()> is_ready) {
  while (!is_ready() && (is_passive() || !spin(is_ready))) {
    is_asleep_ = 1;
    if (!is_ready()) syscall(SYS_futex, &is_asleep_, FUTEX_WAIT_PRIVATE, 1, nullptr, nullptr, 0);
    is_asleep_ = 0;
  }
}

void Waiter::rouse() {
  if (is_asleep_.exchange(0) != 0) {
    syscall(SYS_futex, &is_asleep_, FUTEX_WAKE_PRIVATE, 1, nullptr, nullptr, 0);
  }
}

}  // namespace plait::cpu
