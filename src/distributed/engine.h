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

class SocketTransport;

/// This process's connection to a job. A transport makes progress only while it is called, so a
/// thread polls it while the program computes. A thread that waits polls too, and so is not woken
/// late. An engine is never destroyed, since MPI and requests may still hold addresses within it.
class Engine {
 public:
  /// Connects a launcher's ranks on the first call, which returns once all have made it.
  static Engine& of(const std::shared_ptr<GroupState>& world);
  /// Connects the ranks over sockets, and makes `of` give that engine.
  static void meet(const std::shared_ptr<GroupState>& world, const Meeting& meeting);

  /// All of the group's members must call it, and it may wait for them.
  void add(const std::shared_ptr<GroupState>& group);

  void start(const std::shared_ptr<Request>& request);
  /// Whether `wait` would return or throw at once.
  bool is_settled(const Request& request);
  /// After a timeout or an interrupt the request goes on. Wait again, or abandon it.
  void wait(const Request& request, Seconds timeout);
  /// For a request whose wait has failed, and that nobody will wait for again. It is unknown
  /// whether this rank will repeat the call or the others will skip it, so its lane is closed.
  void abandon(Request& request);
  /// Over sockets only. The other ranks go on, and are told `farewell` if they need this one.
  void disconnect(const std::string& farewell);

 private:
  /// Without `sockets`, it loads MPI.
  Engine(const std::shared_ptr<GroupState>& world, std::unique_ptr<SocketTransport> sockets);

  void open(const std::shared_ptr<GroupState>& world);
  /// Short while data moves behind the program's back.
  Seconds time_to_next_poll() const;
  void poll_until_closed();
  void advance();
  void refuse_if_deserted(Request& request);
  /// While one thread waits, the other ranks take it that this rank starts nothing.
  void refuse_second_thread(const Request& request) const;
  /// Throws, unless the request is settled while the other ranks are asked what they do.
  void time_out(const Request& request, Seconds timeout);
  /// For the exit. Under MPI it ends the job if `status` is not zero, and otherwise waits for the
  /// other ranks to exit.
  void leave(int status);

  const pid_t process_;
  std::shared_future<void> opened_;
  std::thread thread_;
  std::atomic<bool> is_open_ = false;

  /// Guards everything below.
  std::mutex mutex_;
  std::unique_ptr<Transport> transport_;
  /// Its carrier, or null under MPI.
  SocketTransport* sockets_;
  std::optional<Mailbox> mailbox_;
  std::optional<Inquiry> inquiry_;
  Channels channels_;
  /// In the order of their starts.
  std::list<std::shared_ptr<Request>> active_;
  Activity activity_;
  /// The thread of the activity's wait.
  std::thread::id waiter_;
  std::chrono::steady_clock::time_point last_movement_;
  bool has_timed_out_ = false;
};

}  // namespace plait::distributed
