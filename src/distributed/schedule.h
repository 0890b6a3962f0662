#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "distributed/transport.h"

// Collectives as exchanges between pairs of ranks, which are numbered within their communicator.

namespace plait::distributed {

/// A send and a receive, of which either may be absent. The next round starts when both are done.
struct Round {
  static constexpr int kNobody = -1;
  /// What happens to the bytes that come. Both orders exist so that two ranks which combine the
  /// same values get the same bits, even from NaNs and signed zeros.
  enum class Use : uint8_t { Store, CombineTheirsFirst, CombineOursFirst };

  int receiver = kNobody;
  std::span<std::byte> sent{};
  int sender = kNobody;
  std::span<std::byte> target{};
  Use use = Use::Store;
};

/// No round sends or receives more. So a piece is still in the cache when it is combined and sent
/// on.
constexpr int64_t kMostRoundBytes = int64_t{512} << 10;

/// A collective runs as independent pieces of this many of its bytes.
int64_t piece_bytes(const Step& step, int size);

/// This rank's rounds for the piece that starts at `first_byte`.
std::vector<Round> rounds_for(const Step& step, std::byte* memory, int64_t first_byte, int rank,
                              int size);

}  // namespace plait::distributed
