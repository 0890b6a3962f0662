#include "distributed/schedule.h"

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

/// Recursive doubling: partners swap all that they have.
void swap_wholes(Rounds& rounds, Bytes piece, int rank, int size) {
  for (int bit = 1; bit < size; bit *= 2) {
    const int peer = rank ^ bit;
    rounds.push_back(
        {peer, piece, peer, piece, peer < rank ? Use::CombineTheirsFirst : Use::CombineOursFirst});
  }
}

/// Recursive halving: each of two partners goes on with one half, and later hands that back done.
void swap_halves(Rounds& rounds, Bytes piece, size_t item, int rank, int size) {
  if (size == 1) return;
  const int peer = rank ^ (size / 2);
  Bytes kept = piece.first(piece.size() / item / 2 * item);
  Bytes given = piece.subspan(kept.size());
  if (peer < rank) std::swap(kept, given);
  rounds.push_back({peer, given, peer, kept, Use::CombineTheirsFirst});
  swap_halves(rounds, kept, item, rank, size / 2);
  rounds.push_back({peer, kept, peer, given, Use::Store});
}

/// It takes a logarithm's rounds. The ranks beyond a power of two let a partner stand in for them.
Rounds all_reduce_in_pairs(Bytes piece, size_t item, int rank, int size) {
  const auto core = static_cast<int>(std::bit_floor(static_cast<unsigned>(size)));
  if (rank >= core) return {sending(rank - core, piece), receiving(rank - core, piece, Use::Store)};
  Rounds rounds;
  const bool stands_in = rank + core < size;
  if (stands_in) rounds.push_back(receiving(rank + core, piece, Use::CombineTheirsFirst));
  if (piece.size() <= kMostDoubledBytes) {
    swap_wholes(rounds, piece, rank, core);
  } else {
    swap_halves(rounds, piece, item, rank, core);
  }
  if (stands_in) rounds.push_back(sending(rank + core, piece));
  return rounds;
}

/// A ring takes two rounds for each rank, which pays only if each moves enough.
bool suits_ring(const Step& step, int size) {
  return step.kind == Step::Kind::AllReduce &&
         static_cast<size_t>(step.bytes) > kMostDoubledBytes * (size < 4 ? 1 : size);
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
  return suits_ring(step, size) ? kMostRoundBytes * size : kMostRoundBytes;
}

Rounds rounds_for(const Step& step, std::byte* memory, int64_t first_byte, int rank, int size) {
  const Bytes piece(memory + first_byte,
                    std::min(piece_bytes(step, size), step.bytes - first_byte));
  if (step.kind == Step::Kind::AllReduce) {
    const auto item = static_cast<size_t>(itemsize(step.dtype));
    return suits_ring(step, size) && piece.size() > kMostDoubledBytes
               ? all_reduce_in_ring(piece, item, rank, size)
               : all_reduce_in_pairs(piece, item, rank, size);
  }
  if (step.kind != Step::Kind::AllGather) return along_tree(step, piece, rank, size);
  Rounds rounds;
  const auto part = [&](int i) { return Bytes(piece.data() + i * step.bytes, piece.size()); };
  go_round(rounds, part, rank, Use::Store, rank, size);
  return rounds;
}

}  // namespace plait::distributed
