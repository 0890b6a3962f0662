#include "plait/distributed/neighbor_exchange.h"

#include <algorithm>
#include <array>
#include <map>
#include <optional>
#include <utility>

#include "core/op.h"
#include "distributed/box.h"
#include "distributed/communicate.h"
#include "distributed/linear_map.h"
#include "plait/ops/creation.h"
#include "plait/ops/pad.h"

namespace plait::distributed {
namespace {

constexpr std::string_view kOp = "neighbor_exchange";
constexpr size_t kSlots = 8;
constexpr int64_t kNobody = -1;

enum Side : uint8_t { kBefore, kAlong, kAfter };
/// For each slot, its side in height and in width.
constexpr std::array<std::array<Side, 2>, kSlots> kSides = {{{kBefore, kAlong},
                                                             {kBefore, kAfter},
                                                             {kAlong, kAfter},
                                                             {kAfter, kAfter},
                                                             {kAfter, kAlong},
                                                             {kAfter, kBefore},
                                                             {kAlong, kBefore},
                                                             {kBefore, kBefore}}};
/// For each length, its slot.
constexpr std::array<size_t, 4> kEdges = {0, 4, 6, 2};

/// What goes to one rank, and what comes from it.
struct Strips {
  std::optional<Box> sent;
  std::optional<Box> received;
};

/// Copies strips of one tensor into, or with `adds` onto, those of another.
struct Exchange {
  Group group;
  std::map<int, Strips> peers;
  /// For `pad`, which makes the result around the input, or crops that.
  Dims widths;
  bool adds = false;

  Exchange transposed() const {
    Exchange other = *this;
    for (auto& [rank, strips] : other.peers) std::swap(strips.sent, strips.received);
    for (int64_t& width : other.widths) width = -width;
    other.adds = !adds;
    return other;
  }

  Tensor operator()(const Tensor& input) const {
    Plan plan{std::string(kOp), joined(kOp, group), false};
    const Piece source{input, whole_box(input.shape())};
    std::vector<Tensor> sent;
    std::vector<Tensor> received;
    for (const auto& [rank, strips] : peers) {
      add_messages(plan, rank, strips, input.dtype());
      if (strips.sent) sent.push_back(source.at(*strips.sent));
      if (strips.received) received.push_back(empty(shape_of(*strips.received), input.options()));
    }
    if (peers.empty()) plan.signature = "with nobody";
    const Work work = start(std::move(plan), sent, received);
    Tensor result = pad(input, widths);
    work.wait();
    auto next = received.begin();
    for (const auto& [rank, strips] : peers) {
      if (!strips.received) continue;
      const Tensor place = Piece{result, whole_box(result.shape())}.at(*strips.received);
      adds ? place.add_(*next++) : place.copy_(*next++);
    }
    return result;
  }

  /// A message goes each way, if only an empty one, so that both ranks notice any mismatch.
  static void add_messages(Plan& plan, int rank, const Strips& strips, DType dtype) {
    const GroupState& state = *plan.group;
    const auto sentence = [&](int from, int to, const std::optional<Box>& box) {
      return fmt::format("rank {} sends {} to rank {}", state.members[from],
                         box ? describe(dtype, shape_of(*box)) : "nothing", state.members[to]);
    };
    const std::string out = sentence(state.rank, rank, strips.sent);
    const std::string in = sentence(rank, state.rank, strips.received);
    const std::string agreed = state.rank < rank ? out + ", and " + in : in + ", and " + out;
    plan.signature += (plan.signature.empty() ? "" : "; ") + agreed;
    const auto slot_for = [&](const std::optional<Box>& box) {
      return plan.add(layout_for_travel(box ? shape_of(*box) : Dims{0}), dtype);
    };
    const Plan::Slot sent = slot_for(strips.sent);
    const Plan::Slot received = rank == state.rank ? sent : slot_for(strips.received);
    if (strips.sent) plan.inputs.push_back(sent);
    if (strips.received) plan.outputs.push_back(received);
    if (rank == state.rank) {
      PLAIT_CHECK(out == in, "{}: the ranks do not match: {}, but expects that {}", kOp, out, in);
      return;
    }
    plan.add_message(Step::Kind::Receive, received, rank, Plan::kNeighbor, agreed);
    plan.add_message(Step::Kind::Send, sent, rank, Plan::kNeighbor, agreed);
  }
};

void check_list(std::string_view name, const Dims& ranks, const Dims& lengths) {
  PLAIT_CHECK_AS(ValueError, ranks.size() == kSlots && lengths.size() == kEdges.size(),
                 "{}: expected 8 {} ranks and 4 lengths, but got {} and {}", kOp, name, ranks,
                 lengths);
  for (const int64_t rank : ranks) {
    PLAIT_CHECK_AS(ValueError,
                   rank == kNobody || (rank >= 0 && std::ranges::count(ranks, rank) == 1),
                   "{}: expected {} ranks that are distinct or -1, but got {}", kOp, name, ranks);
  }
  PLAIT_CHECK_AS(ValueError, std::ranges::min(lengths) >= 0,
                 "{}: expected {} lengths of at least 0, but got {}", kOp, name, lengths);
}

}  // namespace

void Neighbors::check() const {
  check_list("send", send_ranks, send_lengths);
  check_list("receive", receive_ranks, receive_lengths);
  const auto has = [&](size_t slot) { return receive_ranks[slot % kSlots] != kNobody; };
  for (size_t corner = 1; corner < kSlots; corner += 2) {
    PLAIT_CHECK_AS(ValueError, has(corner) == (has(corner - 1) && has(corner + 1)),
                   "{}: expected a rank to receive from in corner {} exactly if both edges beside "
                   "it have one, but got {}",
                   kOp, corner, receive_ranks);
  }
}

Tensor neighbor_exchange(const Tensor& input, const Neighbors& neighbors, const Group& group) {
  neighbors.check();
  PLAIT_CHECK_AS(ValueError, input.dim() == 4,
                 "{}: expected an input of shape (N, C, H, W), but got {}", kOp, input.shape());
  const int size = joined(kOp, group)->size();
  for (const Dims& ranks : {neighbors.send_ranks, neighbors.receive_ranks}) {
    PLAIT_CHECK_AS(ValueError, std::ranges::max(ranks) < size,
                   "{}: expected ranks below the group's size {}, but got {}", kOp, size, ranks);
  }
  const Dims& sent = neighbors.send_lengths;
  Dims added = neighbors.receive_lengths;
  for (size_t edge = 0; edge < kEdges.size(); ++edge) {
    PLAIT_CHECK_AS(ValueError, sent[edge] <= input.shape()[2 + edge / 2],
                   "{}: expected send lengths within the input's shape {}, but got {}", kOp,
                   input.shape(), sent);
    if (neighbors.receive_ranks[kEdges[edge]] == kNobody) added[edge] = 0;
    PLAIT_CHECK_AS(ValueError, added[edge] <= INT32_MAX,
                   "{}: expected receive lengths below 2^31, but got {}", kOp, added);
  }

  Exchange exchange{Group(group.state()), {}, {added[2], added[3], added[0], added[1]}};
  for (size_t slot = 0; slot < kSlots; ++slot) {
    Box cut = whole_box(input.shape());
    Box place = cut;
    for (size_t d = 0; d < 2; ++d) {
      const int64_t length = input.shape()[2 + d];
      const int64_t first = added[2 * d];
      const int64_t last = first + length;
      cut[2 + d] = std::array<Range, 3>{
          {{0, sent[2 * d]}, {0, length}, {length - sent[2 * d + 1], length}}}[kSides[slot][d]];
      place[2 + d] = std::array<Range, 3>{
          {{0, first}, {first, last}, {last, last + added[2 * d + 1]}}}[kSides[slot][d]];
    }
    const auto to = static_cast<int>(neighbors.send_ranks[slot]);
    const auto from = static_cast<int>(neighbors.receive_ranks[slot]);
    if (to != kNobody) exchange.peers[to].sent = cut;
    if (from != kNobody) exchange.peers[from].received = place;
  }
  return linear_map("NeighborExchangeBackward0", input, exchange, exchange.transposed());
}

}  // namespace plait::distributed
