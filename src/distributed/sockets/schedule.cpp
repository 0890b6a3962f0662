#include "distributed/sockets/schedule.h"

#include <algorithm>
#include <bit>

namespace plait::distributed {
namespace {

using Bytes = std::span<std::byte>;
using Rounds = std::vector<Round>;
using Use = Round::Use;

/// Up to here the number of rounds matters more than the bytes that each moves.
constexpr size_t kMostDoubledBytes = size_t{64} << 10;

Round sending(int receiver, Bytes bytes) { return {receiver, bytes}; }
Round receiving(int sender, Bytes bytes, Use use) {
  return {Round::kNobody, {}, sender, bytes, use};
}

/// Recursive doubling. The ranks beyond a power of two let a partner stand in for them.
Rounds all_reduce_by_doubling(Bytes piece, int rank, int size) {
  const auto core = static_cast<int>(std::bit_floor(static_cast<unsigned>(size)));
  if (rank >= core) return {sending(rank - core, piece), receiving(rank - core, piece, Use::Store)};
  Rounds rounds;
  const bool stands_in = rank + core < size;
  if (stands_in) rounds.push_back(receiving(rank + core, piece, Use::CombineTheirsFirst));
  for (int bit = 1; bit < core; bit *= 2) {
    const int peer = rank ^ bit;
    rounds.push_back(
        {peer, piece, peer, piece, peer < rank ? Use::CombineTheirsFirst : Use::CombineOursFirst});
  }
  if (stands_in) rounds.push_back(sending(rank + core, piece));
  return rounds;
}

/// Passes parts around the ring of ranks until each has visited all, starting with part `first`.
void go_round(Rounds& rounds, const auto& part, int first, Use use, int rank, int size) {
  for (int i = 0; i < size - 1; ++i) {
    rounds.push_back({(rank + 1) % size, part((first - i + size) % size), (rank + size - 1) % size,
                      part((first - i - 1 + size) % size), use});
  }
}

/// Each rank completes one part, and the others copy that, so all get the same bits.
Rounds all_reduce_in_ring(Bytes piece, size_t item, int rank, int size) {
  const auto bound = [&](int i) { return piece.size() / item * i / size * item; };
  const auto part = [&](int i) { return piece.subspan(bound(i), bound(i + 1) - bound(i)); };
  Rounds rounds;
  go_round(rounds, part, rank, Use::CombineTheirsFirst, rank, size);
  go_round(rounds, part, rank + 1, Use::Store, rank, size);
  return rounds;
}

/// A broadcast goes down a tree, and a reduction up. Many pieces follow each other along a chain,
/// in which a rank sends each only once. A single one takes the shorter way of a binomial tree.
Rounds along_tree(const Step& step, Bytes piece, int rank, int size) {
  const bool is_chain = step.bytes > kMostRoundBytes;
  const bool is_down = step.kind == Step::Kind::Broadcast;
  const int place = (rank - step.peer + size) % size;
  const auto rank_at = [&](int other) { return (other + step.peer) % size; };
  Rounds rounds;
  for (int bit = 1; place + bit < size && (is_chain ? bit == 1 : (place & bit) == 0); bit *= 2) {
    const int child = rank_at(place + bit);
    rounds.push_back(is_down ? sending(child, piece)
                             : receiving(child, piece, Use::CombineTheirsFirst));
  }
  if (place > 0) {
    const int parent = rank_at(is_chain ? place - 1 : place & (place - 1));
    rounds.push_back(is_down ? receiving(parent, piece, Use::Store) : sending(parent, piece));
  }
  if (is_down) std::ranges::reverse(rounds);
  return rounds;
}

}  // namespace

int64_t piece_bytes(const Step& step, int size) {
  return step.kind == Step::Kind::AllReduce ? kMostRoundBytes * size : kMostRoundBytes;
}

Rounds rounds_for(const Step& step, std::byte* memory, int64_t first_byte, int rank, int size) {
  const Bytes piece(memory + first_byte,
                    std::min(piece_bytes(step, size), step.bytes - first_byte));
  if (step.kind == Step::Kind::AllReduce) {
    return piece.size() <= kMostDoubledBytes
               ? all_reduce_by_doubling(piece, rank, size)
               : all_reduce_in_ring(piece, itemsize(step.dtype), rank, size);
  }
  if (step.kind != Step::Kind::AllGather) return along_tree(step, piece, rank, size);
  Rounds rounds;
  const auto part = [&](int i) { return Bytes(piece.data() + i * step.bytes, piece.size()); };
  go_round(rounds, part, rank, Use::Store, rank, size);
  return rounds;
}

}  // namespace plait::distributed
