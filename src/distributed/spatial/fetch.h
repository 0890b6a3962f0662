#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "distributed/spatial/exchange.h"
#include "distributed/spatial/tiling.h"

namespace plait::distributed {

/// Brings each rank the box of a tensor that it wants. Halos, changes of tiling and gathering are
/// all this. Only ranks whose parts meet exchange messages, which travel from the construction on.
class Fetch {
 public:
  Fetch(std::string_view op, const Tiles& source, const Tiling& wanted);

  const Piece& own() const { return own_; }
  /// The pieces from other ranks. It waits for them, and every rank has to call it.
  const std::vector<Piece>& arrived();

  /// Copies in what lies within the destination's box.
  void paste(const Piece& destination);
  /// The values in a part of what was wanted: a view of this rank's own, if it has them all.
  Tensor assemble(const Box& box);

 private:
  Piece own_;
  std::vector<Piece> arrived_;
  std::optional<Exchange> exchange_;
};

/// This rank's tile of `wanted`, which may be a view of `source`. The tiles need not be boxes.
Tensor fetched(std::string_view op, const Tiles& source, const Tiling& wanted);
Tiles retiled(std::string_view op, const Tiles& source, const Tiling& wanted);

}  // namespace plait::distributed
