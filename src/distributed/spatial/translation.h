#pragma once

#include <optional>

#include "core/layout.h"
#include "distributed/spatial/segments.h"

namespace plait::distributed {

/// A view of a split array, as a view of each rank's tile.
struct Translation {
  Tiling tiling;
  /// From the start of the tile.
  Layout local;
  /// A view may pick one position of a dimension that is cut. Along these axes, only the ranks at
  /// the coordinates of `owner` then have its elements.
  Axes picked = 0;
  Dims owner{};
};

/// Nothing if the tiles have no such views, as when windows lie across their borders. All ranks
/// decide alike. `view` is not empty.
std::optional<Translation> translate(const Layout& view, const Segments& array);

/// For a view without a translation: even tiles that lie near the array's.
Tiling nearby_tiling(const Layout& view, const Segments& array);

}  // namespace plait::distributed
