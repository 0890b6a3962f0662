#pragma once

#include <exception>
#include <memory>
#include <mutex>
#include <optional>

#include "graph/lazy/stretch.h"

namespace plait::graph {

/// One thread's stretch. Another thread that needs one of its values runs it.
class ThreadStretch : public std::enable_shared_from_this<ThreadStretch> {
 public:
  static ThreadStretch& own();
  /// Runs those of other threads that have to precede this access.
  static void settle_others(Storage& storage, Access access);
  static bool others_are_pending();

  /// `Stretch::add`, after running what must not be joined with the op.
  TensorList add(OpCall& call, TensorSpan inputs, bool may_fail);
  /// These throw what the kernels throw, also if another thread has run them.
  void run();
  /// Runs it if an op may fail, unless it has made all of the tensors that are to be `written`.
  void run_fallible(std::optional<TensorSpan> written = {});
  void settle(Storage& storage, Access access);
  void stop_fuse(Storage& storage);
  /// Whether any thread is adding to it or running it just now.
  bool is_in_use();

 private:
  using Lock = std::unique_lock<std::mutex>;

  Lock lock();
  /// Ends the lock.
  void run(Lock& held);
  void run_and_throw(Lock& held);

  std::mutex mutex_;
  Stretch stretch_;
  /// Whether other threads can find it.
  bool is_listed_ = false;
  /// What its thread has yet to be told.
  std::exception_ptr error_;
};

}  // namespace plait::graph
