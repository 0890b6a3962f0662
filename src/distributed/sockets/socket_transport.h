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
  ~SocketTransport() override;

  int rank() const override { return rank_; }
  int size() const override { return size_; }
  int largest_tag() const override { return INT32_MAX; }
  Communicator connect(std::span<const int> ranks) override;
  std::unique_ptr<Transfer> start(Communicator communicator, const Step& step,
                                  void* memory) override;
  /// Ends this process. The others learn that when they need it.
  void abort(int status) override;
  void close() override {}

  /// Transfers make progress only in here.
  void poll();
  /// Returns once `poll` has work, or after a millisecond. It releases the caller's lock meanwhile.
  void await_traffic(std::unique_lock<std::mutex> lock);
  /// What became of each rank that is gone. Nothing more comes from it.
  const std::map<int, std::string>& departures() const { return switchboard_.departures(); }
  /// The others get `farewell` as this rank's departure. No transfer touches its memory afterwards.
  void leave(const std::string& farewell);

 private:
  struct Circle;
  struct Piece;
  struct Collective;

  void advance(Circle& circle);
  /// Returns whether it is done.
  bool advance(const Circle& circle, Piece& piece);

  int rank_;
  int size_;
  Switchboard switchboard_;
  std::vector<std::unique_ptr<Circle>> circles_;
  /// Room for what a round combines. It is kept, since fresh pages are slow.
  std::vector<std::vector<std::byte>> spare_buffers_;
};

}  // namespace plait::distributed
