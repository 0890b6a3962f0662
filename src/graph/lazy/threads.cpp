#include "graph/lazy/threads.h"

#include <pthread.h>

#include <algorithm>
#include <atomic>
#include <utility>
#include <vector>

#include "core/deferral.h"
#include "core/host.h"
#include "core/tensor_impl.h"

namespace plait::graph {
namespace {

struct ThisThread {
  ThreadStretch* stretch = nullptr;
  /// Whether it has added ops that it has not seen run.
  bool has_added = false;
  /// A run uses the storages that it has marked itself.
  bool is_running = false;
};

thread_local ThisThread this_thread;

/// The stretches that are not empty.
struct Pending {
  std::mutex mutex;
  std::vector<std::shared_ptr<ThreadStretch>> all;
};

Pending& pending() {
  // Never destroyed, since other threads may still run ops while the process exits.
  static Pending& shared = *[] {
    pthread_atfork([] { pending().mutex.lock(); }, [] { pending().mutex.unlock(); },
                   [] {
                     // A child, such as a loader's worker, has lost the other threads. It can still
                     // run their ops, unless they were in the middle of something.
                     static auto& lost = *new std::vector<std::shared_ptr<ThreadStretch>>;
                     std::erase_if(pending().all, [](const std::shared_ptr<ThreadStretch>& one) {
                       return one->is_in_use() && lost.emplace_back(one);
                     });
                     set_lazy_mode({});
                     pending().mutex.unlock();
                   });
    return new Pending;
  }();
  return shared;
}

/// The threads that have `has_added`.
std::atomic<int> adding_threads = 0;

}  // namespace

ThreadStretch& ThreadStretch::own() {
  if (ThreadStretch* known = this_thread.stretch) return *known;
  thread_local const auto owner = std::make_shared<ThreadStretch>();
  return *(this_thread.stretch = owner.get());
}

bool ThreadStretch::others_are_pending() {
  return adding_threads.load(std::memory_order_acquire) > (this_thread.has_added ? 1 : 0);
}

bool ThreadStretch::is_in_use() { return !Lock(mutex_, std::try_to_lock); }

ThreadStretch::Lock ThreadStretch::lock() {
  Lock held(mutex_, std::try_to_lock);
  // Whoever has it may be waiting for the interpreter's lock.
  if (!held) host().run_unlocked([&] { held.lock(); });
  return held;
}

void ThreadStretch::run(Lock& held) {
  std::vector<Slot> released;
  if (!stretch_.empty()) {
    this_thread.is_running = true;
    const std::exception_ptr error = stretch_.run(released);
    this_thread.is_running = false;
    if (!error_) error_ = error;
  }
  if (std::exchange(is_listed_, false)) {
    const std::lock_guard lock(pending().mutex);
    std::erase(pending().all, shared_from_this());
  }
  held.unlock();
}

void ThreadStretch::run_and_throw(Lock& held) {
  run(held);
  held = lock();
  // Freeing the storages may have run code that added ops.
  if (!is_listed_ && std::exchange(this_thread.has_added, false)) --adding_threads;
  const std::exception_ptr error = std::exchange(error_, nullptr);
  held.unlock();
  if (error) std::rethrow_exception(error);
}

void ThreadStretch::run() {
  if (!this_thread.has_added || this_thread.is_running) return;
  Lock held = lock();
  run_and_throw(held);
}

void ThreadStretch::run_fallible(std::optional<TensorSpan> written) {
  if (!this_thread.has_added || this_thread.is_running) return;
  Lock held = lock();
  const auto is_own = [&](const Tensor& tensor) { return stretch_.has_made(tensor); };
  const bool is_harmless = written && std::ranges::all_of(*written, is_own);
  if (error_ || (!is_harmless && stretch_.may_fail())) run_and_throw(held);
}

void ThreadStretch::settle(Storage& storage, Access access) {
  if (this_thread.is_running) return;
  if (others_are_pending()) settle_others(storage, access);
  Lock held = lock();
  if (!stretch_.precedes(storage, access) || stretch_.allocate_now(storage)) return;
  if (lazy_mode().refuses_reads) {
    held.unlock();
    const std::string place = host().call_site();
    fail("compile: fullgraph=True, but the function reads a tensor's values{}",
         place.empty() ? "" : " (" + place + ")");
  }
  run_and_throw(held);
}

void ThreadStretch::settle_others(Storage& storage, Access access) {
  if (!(access == Access::Write ? storage.has_pending_use() : storage.is_pending())) return;
  std::unique_lock lock(pending().mutex);
  const std::vector<std::shared_ptr<ThreadStretch>> others = pending().all;
  lock.unlock();
  for (const std::shared_ptr<ThreadStretch>& other : others) {
    if (other.get() == this_thread.stretch) continue;
    Lock held = other->lock();
    if (other->stretch_.precedes(storage, access)) other->run(held);
  }
}

TensorList ThreadStretch::add(OpCall& call, TensorSpan inputs, bool may_fail) {
  Lock held = lock();
  const auto clashes = [&](const Tensor& tensor) {
    return tensor.defined() && stretch_.has_other_dtype(tensor);
  };
  if (error_ || stretch_.is_due(call) || std::ranges::any_of(inputs, clashes) ||
      std::ranges::any_of(call.destinations, clashes)) {
    run_and_throw(held);
    held = lock();
  }
  if (!std::exchange(this_thread.has_added, true)) ++adding_threads;
  if (!std::exchange(is_listed_, true)) {
    const std::lock_guard lock(pending().mutex);
    pending().all.push_back(shared_from_this());
  }
  return stretch_.add(call, inputs, may_fail);
}

void ThreadStretch::stop_fuse(Storage& storage) {
  const Lock held = lock();
  stretch_.stop_fuse(storage);
}

}  // namespace plait::graph
