#include "distributed/relay.h"

#include <algorithm>
#include <chrono>
#include <list>
#include <utility>

#include "distributed/reduction.h"
#include "distributed/schedule.h"

namespace plait::distributed {
namespace {

using Message = std::unique_ptr<Transport::Transfer>;

/// For each communicator. Their rounds are all that can move between two polls.
constexpr size_t kMostPiecesUnderWay = 8;

bool has_ended(Message& message) {
  if (message && message->is_done()) message.reset();
  return !message;
}

}  // namespace

struct Relay::Piece {
  Step step;
  std::byte* memory;
  int64_t first_byte;
  /// Counts the communicator's pieces.
  int64_t number;
  int tag;
  std::vector<Round> rounds{};
  size_t rounds_begun = 0;
  Message sending{};
  Message receiving{};
  std::vector<std::byte> buffer{};

  const Round& round() const { return rounds[rounds_begun - 1]; }
};

struct Relay::Circle {
  Communicator carried;
  /// Ranks of the world.
  std::vector<int> members;
  int rank;
  int64_t pieces = 0;
  /// Both oldest first. All ranks begin pieces in one order, so the oldest always has its partners.
  std::list<Piece> under_way{};
  std::list<Piece> waiting{};

  /// Messages with one tag pair up in order, so pieces with one tag must take turns.
  bool can_begin_piece() const {
    return !waiting.empty() && under_way.size() < kMostPiecesUnderWay &&
           std::ranges::count(under_way, waiting.front().tag, &Piece::tag) == 0;
  }
};

struct Relay::Collective final : Transfer {
  Collective(const Circle& among, int64_t first_piece)
      : circle(among), first(first_piece), end(among.pieces) {}

  bool owns(const Piece& piece) const { return piece.number >= first && piece.number < end; }

  bool is_done() override {
    return first == end ||
           ((circle.waiting.empty() || circle.waiting.front().number >= end) &&
            std::ranges::none_of(circle.under_way, [&](const Piece& p) { return owns(p); }));
  }

  bool awaits(int rank) const override {
    const auto is_open_with = [&](const Message& message, int peer) {
      return message && circle.members[peer] == rank && !message->is_done();
    };
    return std::ranges::any_of(circle.under_way, [&](const Piece& piece) {
      return owns(piece) && (is_open_with(piece.sending, piece.round().receiver) ||
                             is_open_with(piece.receiving, piece.round().sender));
    });
  }

  const Circle& circle;
  int64_t first;
  int64_t end;
};

Relay::Relay(std::unique_ptr<Transport> carrier) : carrier_(std::move(carrier)) {}

Relay::~Relay() = default;

Transport::Communicator Relay::connect(std::span<const int> ranks) {
  const auto own = static_cast<int>(std::ranges::find(ranks, rank()) - ranks.begin());
  circles_.push_back(std::make_unique<Circle>(
      Circle{carrier_->connect(ranks), {ranks.begin(), ranks.end()}, own}));
  return circles_.size() - 1;
}

std::unique_ptr<Transport::Transfer> Relay::start(Communicator communicator, const Step& step,
                                                  void* memory) {
  Circle& circle = *circles_[communicator];
  if (carrier_->takes(step.kind)) return carrier_->start(circle.carried, step, memory);
  const int64_t first_piece = circle.pieces;
  const int64_t stride = piece_bytes(step, static_cast<int>(circle.members.size()));
  for (int64_t first = 0; first < step.bytes; first += stride) {
    const auto tag = static_cast<int>(circle.pieces % largest_tag());
    circle.waiting.push_back({step, static_cast<std::byte*>(memory), first, circle.pieces++, tag});
  }
  advance(circle);
  return std::make_unique<Collective>(circle, first_piece);
}

void Relay::advance(Circle& circle) {
  auto& under_way = circle.under_way;
  do {
    while (circle.can_begin_piece()) {
      under_way.splice(under_way.end(), circle.waiting, circle.waiting.begin());
      Piece& piece = under_way.back();
      piece.rounds = rounds_for(piece.step, piece.memory, piece.first_byte, circle.rank,
                                static_cast<int>(circle.members.size()));
    }
  } while (under_way.remove_if([&](Piece& piece) { return advance(circle, piece); }) > 0);
}

bool Relay::advance(const Circle& circle, Piece& piece) {
  const Step& step = piece.step;
  const auto post = [&](Step::Kind kind, int peer, std::span<std::byte> bytes) {
    return carrier_->start(circle.carried, {kind, std::ssize(bytes), peer, piece.tag},
                           bytes.data());
  };
  while (has_ended(piece.sending) && has_ended(piece.receiving)) {
    if (!piece.buffer.empty()) {
      const Round& round = piece.round();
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
    ++rounds_begun_;
    if (round.sender != Round::kNobody) {
      std::span<std::byte> room = round.target;
      if (round.use != Round::Use::Store) {
        if (spare_buffers_.empty()) spare_buffers_.emplace_back(kMostRoundBytes);
        piece.buffer = std::move(spare_buffers_.back());
        spare_buffers_.pop_back();
        room = {piece.buffer.data(), room.size()};
      }
      piece.receiving = post(Step::Kind::Receive, round.sender, room);
    }
    if (round.receiver != Round::kNobody) {
      piece.sending = post(Step::Kind::Send, round.receiver, round.sent);
    }
  }
  return false;
}

bool Relay::poll() {
  // The caller has timeouts and signals to see to.
  const auto end = std::chrono::steady_clock::now() + std::chrono::milliseconds(5);
  for (bool has_moved = false;; has_moved = true) {
    const int64_t before = rounds_begun_;
    const bool has_carried = carrier_->poll();
    for (const std::unique_ptr<Circle>& circle : circles_) advance(*circle);
    if (!has_carried && rounds_begun_ == before) return has_moved;
    if (std::chrono::steady_clock::now() >= end) return true;
  }
}

void Relay::close() {
  carrier_->close();
  spare_buffers_.clear();
}

}  // namespace plait::distributed
