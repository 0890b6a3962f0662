#include "distributed/sockets/socket_transport.h"

#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <utility>

#include "core/check.h"
#include "distributed/plan.h"

namespace plait::distributed {
namespace {

using Parcel = std::shared_ptr<const Switchboard::Parcel>;

struct Message final : Transport::Transfer {
  explicit Message(Parcel started) : parcel(std::move(started)) {}

  bool is_done() override { return parcel->is_done; }

  Parcel parcel;
};

}  // namespace

SocketTransport::SocketTransport(int rank, std::vector<Socket> sockets)
    : rank_(rank),
      size_(static_cast<int>(sockets.size())),
      switchboard_(rank, std::move(sockets)) {}

Transport::Communicator SocketTransport::connect(std::span<const int> ranks) {
  const auto earlier = std::ranges::count_if(
      circles_, [&](const Circle& circle) { return std::ranges::equal(circle.members, ranks); });
  const uint64_t id = hash_of({reinterpret_cast<const char*>(ranks.data()), ranks.size_bytes()});
  circles_.push_back({{ranks.begin(), ranks.end()}, id + earlier});
  return circles_.size() - 1;
}

std::unique_ptr<Transport::Transfer> SocketTransport::start(Communicator communicator,
                                                            const Step& step, void* memory) {
  const Circle& circle = circles_[communicator];
  const Switchboard::Parcel parcel{
      step.peer == Step::kAnyRank ? step.peer : circle.members.at(step.peer),
      {circle.id, step.tag},
      {static_cast<std::byte*>(memory), static_cast<size_t>(step.bytes)},
      step.awaits_receive};
  return std::make_unique<Message>(step.kind == Step::Kind::Send ? switchboard_.send(parcel)
                                                                 : switchboard_.receive(parcel));
}

void SocketTransport::await_traffic(std::unique_lock<std::mutex> lock) {
  std::vector<pollfd> events = switchboard_.events();
  lock.unlock();
  // An answer from this host mostly comes sooner than a thread could sleep and wake.
  const auto end = std::chrono::steady_clock::now() + std::chrono::microseconds(30);
  while (std::chrono::steady_clock::now() < end) {
    if (::poll(events.data(), events.size(), 0) != 0) return;
  }
  ::poll(events.data(), events.size(), 1);
}

void SocketTransport::abort(int status) {
  leave(fmt::format("has exited with status {}", status));
  _exit(status);
}

}  // namespace plait::distributed
