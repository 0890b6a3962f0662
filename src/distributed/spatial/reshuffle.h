#pragma once

#include <string_view>

#include "core/layout.h"
#include "distributed/spatial/segments.h"

// Moves elements between the tiles of an array and those of any strided view of it. Each element
// travels at most once, and two ranks exchange at most one message each way.

namespace plait::distributed {

/// This rank's tile of the view, as a contiguous copy. `tile` is that of the array.
Tensor read_view(std::string_view op, const Segments& array, const Tensor& tile, const Layout& view,
                 const Tiling& wanted);

void write_view(std::string_view op, const Segments& array, const Tensor& tile, const Layout& view,
                const Tiles& values);

}  // namespace plait::distributed
