#pragma once

#include <sys/types.h>

#include <atomic>
#include <future>
#include <list>
#include <memory>
#include <mutex>
#include <optional>
#include <thread>

#include "distributed/inquiry.h"
#include "distributed/request.h"

namespace plait::distributed {

/// This process's connection to the job. MPI makes progress only while it is called, so a thread
/// polls it while the program computes. A thread that waits polls too, and so is not woken late.
class Engine {
 public:
  /// Loads MPI on the first call, which returns once all of `world` have made it.
  static Engine& of(const std::shared_ptr<GroupState>& world);

  /// Returns once all of the group's members have called it.
  void add(const std::shared_ptr<GroupState>& group);

  void start(const std::shared_ptr<Request>& request);
  /// Whether `wait` would return or throw at once.
  bool is_settled(const Request& request);
  /// After a timeout or an interrupt the request goes on. Wait again, or abandon it.
  void wait(const Request& request, Seconds timeout);
  /// For a request whose wait has failed, and that nobody will wait for again. It is unknown
  /// whether this rank will repeat the call or the others will skip it, so its lane is closed.
  void abandon(Request& request);

 private:
  explicit Engine(const std::shared_ptr<GroupState>& world);

  void open(const std::shared_ptr<GroupState>& world);
  void poll_until_closed();
  void advance();
  /// While one thread waits, the other ranks take it that this rank starts nothing.
  void refuse_second_thread(const Request& request) const;
  /// Throws, unless the request is settled while the other ranks are asked what they do.
  void time_out(const Request& request, Seconds timeout);
  /// Ends the job if `status` is not zero. Otherwise it waits for the other ranks to exit.
  void leave(int status);

  const pid_t process_;
  std::shared_future<void> opened_;
  std::thread thread_;
  std::atomic<bool> is_open_ = false;

  /// Guards MPI, and everything below.
  std::mutex mutex_;
  std::unique_ptr<Transport> transport_;
  std::optional<Mailbox> mailbox_;
  std::optional<Inquiry> inquiry_;
  Channels channels_;
  /// In the order of their starts.
  std::list<std::shared_ptr<Request>> active_;
  Activity activity_;
  /// The thread of the activity's wait.
  std::thread::id waiter_;
  bool was_used_ = false;
  bool has_timed_out_ = false;
};

}  // namespace plait::distributed
