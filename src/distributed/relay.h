#pragma once

#include <memory>
#include <vector>

#include "distributed/transport.h"

namespace plait::distributed {

/// Gives a transport the collectives that it lacks, as rounds of its messages. A communicator then
/// serves either collectives or messages.
class Relay final : public Transport {
 public:
  explicit Relay(std::unique_ptr<Transport> carrier);
  ~Relay() override;

  int rank() const override { return carrier_->rank(); }
  int size() const override { return carrier_->size(); }
  int largest_tag() const override { return carrier_->largest_tag(); }
  bool takes(Step::Kind /*kind*/) const override { return true; }
  Communicator connect(std::span<const int> ranks) override;
  std::unique_ptr<Transfer> start(Communicator communicator, const Step& step,
                                  void* memory) override;
  bool poll() override;
  void abort(int status) override { carrier_->abort(status); }
  void close() override;

 private:
  struct Circle;
  struct Piece;
  struct Collective;

  void advance(Circle& circle);
  /// Returns whether it is done.
  bool advance(const Circle& circle, Piece& piece);

  std::unique_ptr<Transport> carrier_;
  std::vector<std::unique_ptr<Circle>> circles_;
  /// Room for what a round combines. It is kept, since fresh pages are slow.
  std::vector<std::vector<std::byte>> spare_buffers_;
  int64_t rounds_begun_ = 0;
};

}  // namespace plait::distributed
