#pragma once

#include <atomic>
#include <cstdint>
#include <deque>
#include <exception>
#include <thread>

#include "backends/cpu/runtime/waiter.h"
#include "core/function_ref.h"

namespace plait::cpu {

/// One thread's helpers. A job is cut into numbered parts, and part `i` is offered to helper `i`.
/// The owner runs part 0, and then any that is still on offer. So the cut, and with it the
/// rounding, never depends on the machine's load, and nobody waits for a helper that has no core.
class Team {
 public:
  /// What the calling thread is doing.
  struct Place {
    /// Null outside a job.
    Team* team = nullptr;
    int part = 0;
    int parts = 1;
  };

  /// `size` counts the owner.
  explicit Team(int size);
  Team(const Team&) = delete;
  Team& operator=(const Team&) = delete;
  ~Team();

  int size() const { return static_cast<int>(seats_.size()); }

  /// Calls `job(part)` for each of `parts`, at most `size()`, and rethrows an exception from any.
  void run(int parts, FunctionRef<void(int)> job);

  /// Within a job, returns once all parts have called it.
  void barrier();

  static const Place& place();

 private:
  struct alignas(64) Seat {
    std::atomic<bool> has_offer = false;
    Waiter waiter;
    std::thread thread;

    bool take_offer() { return has_offer.load() && has_offer.exchange(false); }
  };

  void serve(int part);
  void run_part(int part) noexcept;
  void dismiss();

  /// The first is the owner's.
  std::deque<Seat> seats_;
  std::atomic<bool> is_dismissed_ = false;
  std::atomic<bool> has_failed_ = false;
  std::exception_ptr failure_;
  alignas(64) const FunctionRef<void(int)>* job_ = nullptr;
  int parts_ = 0;
  std::atomic<int> unfinished_ = 0;
  std::atomic<int> at_barrier_ = 0;
  std::atomic<uint32_t> barriers_passed_ = 0;
};

}  // namespace plait::cpu
