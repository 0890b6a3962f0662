#include "distributed/sockets/socket_transport.h"

#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <list>
#include <utility>

#include "core/check.h"
#include "distributed/plan.h"
#include "distributed/reduction.h"
#include "distributed/sockets/schedule.h"

namespace plait::distributed {
namespace {

using Parcel = std::shared_ptr<const Switchboard::Parcel>;

/// For each communicator. One piece travels while another waits for its receiver.
constexpr size_t kMostPiecesUnderWay = 4;

bool is_open(const Parcel& parcel) { return parcel && !parcel->is_done; }
bool is_open_with(const Parcel& parcel, int rank) {
  return is_open(parcel) && parcel->peer == rank;
}

struct Message final : Transport::Transfer {
  explicit Message(Parcel started) : parcel(std::move(started)) {}

  bool is_done() override { return parcel->is_done; }

  Parcel parcel;
};

}  // namespace

struct SocketTransport::Piece {
  Step step;
  std::byte* memory;
  int64_t first_byte;
  /// Counts the communicator's pieces.
  int64_t number;
  std::vector<Round> rounds{};
  size_t rounds_begun = 0;
  Parcel sending{};
  Parcel receiving{};
  std::vector<std::byte> buffer{};
};

struct SocketTransport::Circle {
  /// Ranks of the world.
  std::vector<int> members;
  int rank;
  /// The same on all members, and on no other communicator.
  uint64_t id;
  int64_t pieces = 0;
  /// Both oldest first. All ranks begin pieces in one order, so the oldest always has its partners.
  std::list<Piece> under_way{};
  std::list<Piece> waiting{};
};

struct SocketTransport::Collective final : Transfer {
  Collective(const Circle& among, int64_t first_piece)
      : circle(among), first(first_piece), end(among.pieces) {}

  bool owns(const Piece& piece) const { return piece.number >= first && piece.number < end; }

  bool is_done() override {
    return first == end ||
           ((circle.waiting.empty() || circle.waiting.front().number >= end) &&
            std::ranges::none_of(circle.under_way, [&](const Piece& p) { return owns(p); }));
  }

  bool awaits(int rank) const override {
    return std::ranges::any_of(circle.under_way, [&](const Piece& piece) {
      return owns(piece) &&
             (is_open_with(piece.sending, rank) || is_open_with(piece.receiving, rank));
    });
  }

  const Circle& circle;
  int64_t first;
  int64_t end;
};

SocketTransport::SocketTransport(int rank, std::vector<Socket> sockets)
    : rank_(rank),
      size_(static_cast<int>(sockets.size())),
      switchboard_(rank, std::move(sockets)) {}

SocketTransport::~SocketTransport() = default;

Transport::Communicator SocketTransport::connect(std::span<const int> ranks) {
  const auto earlier = std::ranges::count_if(
      circles_, [&](const auto& circle) { return std::ranges::equal(circle->members, ranks); });
  const uint64_t id = hash_of({reinterpret_cast<const char*>(ranks.data()), ranks.size_bytes()});
  const auto own = static_cast<int>(std::ranges::find(ranks, rank_) - ranks.begin());
  circles_.push_back(
      std::make_unique<Circle>(Circle{{ranks.begin(), ranks.end()}, own, id + earlier}));
  return circles_.size() - 1;
}

std::unique_ptr<Transport::Transfer> SocketTransport::start(Communicator communicator,
                                                            const Step& step, void* memory) {
  Circle& circle = *circles_[communicator];
  auto* bytes = static_cast<std::byte*>(memory);
  if (step.kind == Step::Kind::Send || step.kind == Step::Kind::Receive) {
    const Switchboard::Parcel parcel{
        step.peer == Step::kAnyRank ? step.peer : circle.members.at(step.peer),
        {circle.id, step.tag},
        {bytes, static_cast<size_t>(step.bytes)},
        step.awaits_receive};
    return std::make_unique<Message>(step.kind == Step::Kind::Send ? switchboard_.send(parcel)
                                                                   : switchboard_.receive(parcel));
  }
  const int64_t first_piece = circle.pieces;
  const int64_t stride = piece_bytes(step, static_cast<int>(circle.members.size()));
  for (int64_t first = 0; first < step.bytes; first += stride) {
    circle.waiting.push_back({step, bytes, first, circle.pieces++});
  }
  advance(circle);
  return std::make_unique<Collective>(circle, first_piece);
}

void SocketTransport::advance(Circle& circle) {
  auto& under_way = circle.under_way;
  do {
    while (under_way.size() < kMostPiecesUnderWay && !circle.waiting.empty()) {
      under_way.splice(under_way.end(), circle.waiting, circle.waiting.begin());
      Piece& piece = under_way.back();
      piece.rounds = rounds_for(piece.step, piece.memory, piece.first_byte, circle.rank,
                                static_cast<int>(circle.members.size()));
    }
  } while (under_way.remove_if([&](Piece& piece) { return advance(circle, piece); }) > 0);
}

bool SocketTransport::advance(const Circle& circle, Piece& piece) {
  const Step& step = piece.step;
  while (!is_open(piece.sending) && !is_open(piece.receiving)) {
    if (!piece.buffer.empty()) {
      const Round& round = piece.rounds[piece.rounds_begun - 1];
      const int64_t count = std::ssize(round.target) / itemsize(step.dtype);
      if (round.use == Round::Use::CombineTheirsFirst) {
        combine(step.op, step.dtype, piece.buffer.data(), round.target.data(), count);
      } else {
        combine(step.op, step.dtype, round.target.data(), piece.buffer.data(), count);
        std::copy_n(piece.buffer.begin(), round.target.size(), round.target.begin());
      }
      spare_buffers_.push_back(std::exchange(piece.buffer, {}));
    }
    if (piece.rounds_begun == piece.rounds.size()) return true;
    const Round& round = piece.rounds[piece.rounds_begun++];
    // The tags of messages are not negative.
    const Switchboard::Label label(circle.id, -1 - piece.number);
    if (round.sender != Round::kNobody) {
      std::span<std::byte> room = round.target;
      if (round.use != Round::Use::Store) {
        if (spare_buffers_.empty()) spare_buffers_.emplace_back(kMostRoundBytes);
        piece.buffer = std::move(spare_buffers_.back());
        spare_buffers_.pop_back();
        room = {piece.buffer.data(), room.size()};
      }
      piece.receiving = switchboard_.receive({circle.members[round.sender], label, room});
    }
    if (round.receiver != Round::kNobody) {
      piece.sending = switchboard_.send({circle.members[round.receiver], label, round.sent});
    }
  }
  return false;
}

void SocketTransport::poll() {
  // The caller has timeouts and signals to see to.
  const auto end = std::chrono::steady_clock::now() + std::chrono::milliseconds(5);
  for (bool goes_on = true; goes_on;) {
    goes_on = switchboard_.poll() && std::chrono::steady_clock::now() < end;
    for (const std::unique_ptr<Circle>& circle : circles_) advance(*circle);
  }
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

void SocketTransport::leave(const std::string& farewell) {
  switchboard_.close(farewell);
  for (const std::unique_ptr<Circle>& circle : circles_) {
    circle->under_way.clear();
    circle->waiting.clear();
  }
  spare_buffers_.clear();
}

void SocketTransport::abort(int status) {
  leave(fmt::format("has exited with status {}", status));
  _exit(status);
}

}  // namespace plait::distributed
