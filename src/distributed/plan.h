#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "core/layout.h"
#include "distributed/transport.h"
#include "distributed/world.h"

namespace plait::distributed {

/// One operation, as this rank sees it. Its inputs are copied into one block of memory, MPI works
/// on that block, and the outputs are copied out. So MPI never touches a tensor: any strides will
/// do, and an operation that fails or is abandoned cannot write to freed memory.
struct Plan {
  /// A tensor's place in the block.
  struct Slot {
    Layout layout;
    DType dtype;

    int64_t first_byte() const { return layout.offset * itemsize(dtype); }
    int64_t bytes() const { return layout.numel() * itemsize(dtype); }
  };
  struct Move {
    Step step;
    int64_t first_byte;
    /// For a message: what both of its ends must say.
    std::string signature{};
  };

  /// Users' tags are not negative.
  enum Tag : int8_t { kCollective = -1, kNeighbor = -2, kTile = -3 };

  std::string name;
  std::shared_ptr<GroupState> group;
  /// Whether the whole group takes part, and has to agree on `signature` first.
  bool is_collective = true;
  std::string signature{};
  int64_t bytes = 0;
  std::vector<Slot> inputs{};
  std::vector<Slot> outputs{};
  std::vector<Move> moves{};
  /// The outputs are divided by it.
  int divisor = 1;
  /// Whether it is a step within one of plait's own. If its handle is dropped, that has failed, and
  /// the outputs must stay as they are.
  bool is_internal = false;

  /// Room right after the last slot.
  Slot add(Layout layout, DType dtype);
  Slot add(const Tensor& model) { return add(Layout::contiguous(model.shape()), model.dtype()); }
  void add_message(Step::Kind kind, const Slot& slot, int peer, int tag, std::string agreed);
};

/// Gives "float32[2, 3]".
std::string describe(DType dtype, const Dims& shape);
inline std::string describe(const Tensor& tensor) {
  return describe(tensor.dtype(), tensor.shape());
}

/// The same in every process.
uint64_t hash_of(std::string_view text);

/// Gives "rank 3" or "ranks 0-2, 7" for ascending ranks, and shortens long lists.
std::string name_ranks(const std::vector<int>& ranks);

/// A line for each thing that is said, with who says it. `said` has an entry for each of `ranks`.
std::string list_sides(const std::vector<int>& ranks, const std::vector<std::string>& said);

/// The error for ranks that say different things.
std::string disagreement(std::string_view op, const std::vector<int>& ranks,
                         const std::vector<std::string>& said);

}  // namespace plait::distributed
