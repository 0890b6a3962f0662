#pragma once

#include <array>
#include <cstdint>
#include <string>

namespace plait::distributed {

/// A checksum of how a split tensor came about. It travels with the tensor's values, so that ranks
/// which computed different things do not blend them.
struct Lineage {
  /// How far `operands` may lie apart. Processors round differently.
  static constexpr double kTolerance = 1e-3;

  /// Of the ops, with their attributes and all that is exact. 0 is unknown, and matches any.
  int64_t ops = 0;
  /// Of the values of the ordinary tensors that took part.
  double operands = 0;
  std::array<char, 48> last_op{};
  /// This rank's numbers of the last and the first `mesh.wrap` that it descends from, or 0. A rank
  /// may wrap more than the others, so only the order of these numbers is the same on all ranks.
  int64_t last_wrap = 0;
  int64_t first_wrap = 0;

  bool matches(const Lineage& other) const;
  /// Goes after an operation's signature.
  std::string str() const;
};

}  // namespace plait::distributed
