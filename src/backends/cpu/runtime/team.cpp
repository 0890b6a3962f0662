#include "backends/cpu/runtime/team.h"

#include <pthread.h>

#include <system_error>
#include <utility>

#include "backends/cpu/runtime/limits.h"
#include "core/check.h"

namespace plait::cpu {
namespace {

thread_local Team::Place current_place;
/// Null in a thread that is no helper.
thread_local Waiter* helpers_waiter = nullptr;

}  // namespace

Team::Team(int size) : seats_(size) {
  try {
    for (int part = 1; part < size; ++part) {
      seats_[part].thread = std::thread([this, part] { serve(part); });
      pthread_setname_np(seats_[part].thread.native_handle(), "plait-compute");
      leave_openmp_place(seats_[part].thread.native_handle());
    }
  } catch (const std::system_error& error) {
    dismiss();
    fail("could not start {} threads ({}); set_num_threads asks for fewer", size, error.what());
  }
}

Team::~Team() { dismiss(); }

void Team::dismiss() {
  is_dismissed_ = true;
  for (Seat& seat : seats_) seat.waiter.wake();
  for (Seat& seat : seats_) {
    if (seat.thread.joinable()) seat.thread.join();
  }
}

const Team::Place& Team::place() { return current_place; }

void Team::serve(int part) {
  Seat& seat = seats_[part];
  helpers_waiter = &seat.waiter;
  while (!is_dismissed_) {
    seat.waiter.wait([&] { return seat.has_offer || is_dismissed_; });
    if (!seat.take_offer()) continue;
    run_part(part);
    if (--unfinished_ == 0) seats_[0].waiter.wake();
  }
}

void Team::run_part(int part) noexcept {
  current_place = {this, part, parts_};
  try {
    (*job_)(part);
  } catch (...) {
    if (!has_failed_.exchange(true)) failure_ = std::current_exception();
  }
  current_place = {};
}

void Team::run(int parts, FunctionRef<void(int)> job) {
  job_ = &job;
  parts_ = parts;
  unfinished_.store(parts - 1, std::memory_order_relaxed);
  for (int part = 1; part < parts; ++part) {
    seats_[part].has_offer.store(true, std::memory_order_release);
  }
  // A helper that goes to sleep now must either see its offer or be seen asleep.
  std::atomic_thread_fence(std::memory_order_seq_cst);
  for (int part = 1; part < parts; ++part) seats_[part].waiter.wake();
  run_part(0);
  // A part that waits at a barrier holds up only this loop: the others' helpers are on their way.
  for (int part = parts - 1; part > 0 && unfinished_ > 0; --part) {
    if (!seats_[part].take_offer()) continue;
    run_part(part);
    --unfinished_;
  }
  seats_[0].waiter.wait([&] { return unfinished_ == 0; });
  if (!has_failed_) return;
  has_failed_ = false;
  std::rethrow_exception(std::exchange(failure_, nullptr));
}

void Team::barrier() {
  const uint32_t passed = barriers_passed_;
  if (++at_barrier_ < parts_) {
    Waiter& waiter = helpers_waiter != nullptr ? *helpers_waiter : seats_[0].waiter;
    waiter.wait([&] { return barriers_passed_ != passed; });
    return;
  }
  at_barrier_ = 0;
  ++barriers_passed_;
  for (int part = 0; part < parts_; ++part) seats_[part].waiter.wake();
}

}  // namespace plait::cpu
