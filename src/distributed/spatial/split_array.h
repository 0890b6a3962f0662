#pragma once

#include <atomic>
#include <memory>
#include <optional>
#include <span>
#include <string_view>
#include <utility>

#include "core/layout.h"
#include "core/split.h"
#include "distributed/spatial/tiling.h"

namespace plait {

/// What a split storage stands for. The tile has no gaps, and its dimensions lie in the order of
/// the whole's. So most views of the whole can be translated into views of the tiles.
class SplitArray final : public SplitValues {
 public:
  SplitArray(Layout whole, distributed::Tiles own, Tensor checksums);
  /// For a split tensor.
  static const SplitArray& of(const Tensor& tensor) {
    return static_cast<const SplitArray&>(*split_values_of(tensor));
  }

  std::shared_ptr<const Placement> placement_of(const Tensor& view) const override;
  Tensor gathered(const Tensor& view) const override;

  /// Until one is made, ops need not look for split tensors.
  static inline std::atomic<bool> has_been_made = false;

  const Layout layout;
  const distributed::Tiles tiles;
  /// See descent.h.
  const Tensor lineage;
  /// Whether nobody split anything that it stems from, so that only a proposal made it split.
  mutable bool is_incidental = false;
};

inline bool is_split_incidentally(const Tensor& tensor) {
  return is_split_tensor(tensor) && SplitArray::of(tensor).is_incidental;
}

class InTiles final : public Placement {
 public:
  explicit InTiles(std::shared_ptr<const Tiling> tiles) : tiling(std::move(tiles)) {}
  Tensor place(const Tensor& tensor) const override;

  const std::shared_ptr<const Tiling> tiling;
};

/// Null for an ordinary tensor.
std::shared_ptr<const Tiling> tiling_of(const Tensor& tensor);
/// Whether it is cut along one of these dimensions.
bool is_cut_along(const Tensor& tensor, distributed::Range dims);
/// The placements of those that are split.
Proposals::List placements_of(std::span<const Tensor> tensors);
/// The same values in these tiles, or with null whole on every rank.
Tensor tiled_as(const Tensor& tensor, const std::shared_ptr<const Tiling>& tiling);

namespace distributed {

/// A tensor with this layout and these values. It shares the tile's memory if that lies as needed,
/// and is an ordinary tensor if nothing is cut.
Tensor joined_tiles(const Tiles& tiles, const Layout& layout, const Tensor& lineage);

/// A view of this rank's part, unless elements would have to travel for that. An ordinary tensor
/// counts as whole on every rank of `grid`.
std::optional<Tiles> tiles_in_place(std::string_view op, const Tensor& tensor,
                                    const std::shared_ptr<const Grid>& grid);

/// The same, or else a copy.
Tiles read_tiles(std::string_view op, const Tensor& tensor,
                 const std::shared_ptr<const Grid>& grid);
void write_tiles(std::string_view op, const Tensor& destination, const Tiles& values);

/// The layout of a whole of this shape whose dimensions lie in the order of the tile's.
Layout layout_like_tile(const Dims& shape, const Layout& tile);

/// This rank's part, as a rank-local tensor that autograd follows.
Tensor tile_of(const Tensor& tensor);
/// Its inverse.
Tensor tensor_of_tiles(const Tiles& tiles, const Layout& layout, const Tensor& lineage);

/// A split tensor as the ordinary ones that a graph takes and returns, and the rest.
struct Parts {
  struct Frame {
    Tiling tiling;
    Layout layout;
  };

  Tensor tile;
  Tensor lineage;
  Frame frame;
};

/// Nothing if it could not be put together again without a copy.
std::optional<Parts> take_apart(const Tensor& tensor);
Tensor put_together(const Parts& parts);

}  // namespace distributed
}  // namespace plait
