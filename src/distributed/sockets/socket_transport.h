#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "distributed/sockets/switchboard.h"
#include "distributed/transport.h"

namespace plait::distributed {

/// The transport of ranks that no MPI launcher has started. Unlike MPI's, it outlives the loss of a
/// rank, and a rank can leave without waiting for the others.
class SocketTransport final : public Transport {
 public:
  /// With a connection to each other rank.
  SocketTransport(int rank, std::vector<Socket> sockets);

  int rank() const override { return rank_; }
  int size() const override { return size_; }
  int largest_tag() const override { return INT32_MAX; }
  bool takes(Step::Kind kind) const override {
    return kind == Step::Kind::Send || kind == Step::Kind::Receive;
  }
  Communicator connect(std::span<const int> ranks) override;
  std::unique_ptr<Transfer> start(Communicator communicator, const Step& step,
                                  void* memory) override;
  bool poll() override { return switchboard_.poll(); }
  /// Ends this process. The others learn that when they need it.
  void abort(int status) override;
  void close() override {}

  /// Returns once `poll` has work, or after a millisecond. It releases the caller's lock meanwhile.
  void await_traffic(std::unique_lock<std::mutex> lock);
  /// What became of each rank that is gone. Nothing more comes from it.
  const std::map<int, std::string>& departures() const { return switchboard_.departures(); }
  /// The others get `farewell` as this rank's departure. No transfer touches its memory afterwards.
  void leave(const std::string& farewell) { switchboard_.close(farewell); }

 private:
  struct Circle {
    /// Ranks of the world.
    std::vector<int> members;
    /// The same on all members, and on no other communicator.
    uint64_t id;
  };

  int rank_;
  int size_;
  Switchboard switchboard_;
  std::vector<Circle> circles_;
};

}  // namespace plait::distributed
