#include "distributed/spatial/split_array.h"

#include <algorithm>
#include <utility>

#include "core/pairs.h"
#include "core/split.h"
#include "core/tracer.h"
#include "distributed/communicate.h"
#include "distributed/linear_map.h"
#include "distributed/spatial/descent.h"
#include "distributed/spatial/fetch.h"
#include "distributed/spatial/local.h"
#include "distributed/spatial/rank_local.h"
#include "distributed/spatial/reshuffle.h"
#include "distributed/spatial/translation.h"
#include "ops/creation/copy.h"
#include "plait/distributed/collectives.h"
#include "plait/ops/complex.h"
#include "plait/ops/creation.h"
#include "plait/ops/layout_views.h"

namespace plait {
namespace distributed {
namespace {

/// A view and the split array beneath it. Beside a real one, a complex one counts as its parts.
class Viewing {
 public:
  explicit Viewing(const Tensor& tensor)
      : array_(SplitArray::of(tensor)),
        view_(tensor.impl().layout),
        dtype_(tensor.dtype()),
        is_view_in_parts_(itemsize(dtype_) > itemsize(array_.tiles.local.dtype())),
        is_array_in_parts_(itemsize(dtype_) < itemsize(array_.tiles.local.dtype())) {
    if (is_view_in_parts_) view_ = paired(view_);
  }

  /// Nothing if the view's elements have to travel.
  std::optional<Translation> translation() const {
    const Tiling& held = array_.tiles.tiling;
    const Dims& here = held.grid->coordinates;
    Layout tile = array_.tiles.local.impl().layout;
    tile.offset = 0;
    if (view_ == array_.layout && !is_view_in_parts_ && !is_array_in_parts_) {
      return Translation{held, std::move(tile), 0, here};
    }
    if (view_.numel() == 0) {
      return without_parts(
          Translation{{held.grid, view_.shape}, {view_.shape, view_.strides}, 0, here});
    }
    const Segments array = segments();
    if (is_view_in_parts_ && (array.begin()->cut != nullptr || array.begin()->size % 2 != 0)) {
      return std::nullopt;
    }
    std::optional<Translation> found = translate(view_, array);
    return found ? std::optional(without_parts(std::move(*found))) : std::nullopt;
  }

  Tiling tiling() const {
    if (std::optional<Translation> found = translation()) return std::move(found->tiling);
    const Layout& view = is_view_in_parts_ ? view_.selected(view_.rank() - 1, 0) : view_;
    return nearby_tiling(view, segments());
  }

  Tensor local(Layout layout) const {
    const Tensor values = tile();
    layout.offset += values.impl().layout.offset;
    Tensor part = alias(values, std::move(layout));
    return is_view_in_parts_ ? view_as_complex(part) : part;
  }

  Tiles read(std::string_view op) const {
    const Tiling wanted = tiling();
    const Tensor values = read_view(op, segments(), tile(), view_, with_parts(wanted));
    return {is_view_in_parts_ ? view_as_complex(values) : values, wanted};
  }

  void write(std::string_view op, const Tiles& values) const {
    write_view(
        op, segments(), tile(), view_,
        {is_view_in_parts_ ? view_as_real(values.local) : values.local, with_parts(values.tiling)});
  }

 private:
  Tensor tile() const {
    const Tensor& own = array_.tiles.local;
    const Tensor values = is_array_in_parts_ ? view_as_real(own) : own;
    const DType dtype = is_view_in_parts_ ? real_dtype(dtype_) : dtype_;
    return values.dtype() == dtype ? values : view_as_dtype(values, dtype);
  }

  Segments segments() const {
    if (!is_array_in_parts_) return {array_.layout, array_.tiles.tiling};
    const Layout parts = paired(array_.layout);
    return {parts, {array_.tiles.tiling.grid, parts.shape, array_.tiles.tiling.cuts}};
  }

  Tiling with_parts(Tiling tiling) const {
    if (is_view_in_parts_) tiling.shape.push_back(2);
    return tiling;
  }

  Translation without_parts(Translation found) const {
    if (is_view_in_parts_) found.tiling.shape.pop_back();
    return found;
  }

  const SplitArray& array_;
  Layout view_;
  DType dtype_;
  bool is_view_in_parts_;
  bool is_array_in_parts_;
};

const std::shared_ptr<const Grid>& grid_of(const Tensor& split) {
  return SplitArray::of(split).tiles.tiling.grid;
}

/// The translation of a split tensor over this grid.
std::optional<Translation> translation_over(std::string_view op, const Tensor& tensor,
                                            const std::shared_ptr<const Grid>& grid) {
  PLAIT_CHECK(grid_of(tensor) == grid,
              "{}: expected tensors that are split over one mesh, but got two meshes; use "
              "mesh.gather() first",
              op);
  return Viewing(tensor).translation();
}

/// `local` is undefined on ranks that are not the owner.
Tiles tiles_at(const Tensor& tensor, Translation found) {
  Tensor local;
  if (found.owner == found.tiling.grid->coordinates) {
    local = Viewing(tensor).local(std::move(found.local));
    local.impl().hides_writes = tensor.impl().hides_writes;
  }
  return {local, std::move(found.tiling)};
}

}  // namespace

Tensor joined_tiles(const Tiles& tiles, const Layout& layout, const Tensor& lineage) {
  const DType dtype = tiles.local.dtype();
  ResultSpec wanted = for_tile({layout, dtype, Packing::LikeInputs}, tiles.local.shape());
  Layout given = tiles.local.impl().layout;
  given.offset = 0;
  const Tensor tile = given.addresses_same_elements(wanted.layout)
                          ? tiles.local.detach()
                          : copy_as(tiles.local, std::move(wanted));
  set_locality(tile, Locality::None);
  if (tiles.tiling.cuts.empty()) return tile;
  auto storage =
      std::make_shared<Storage>(Memory::absent(layout.numel() * itemsize(dtype), tile.device()));
  storage->stand_in_for(std::make_unique<SplitArray>(layout, Tiles{tile, tiles.tiling}, lineage));
  Tensor whole(std::make_shared<TensorImpl>(std::move(storage), layout, dtype));
  if (Tracer* tracer = active_tracer()) tracer->alias(whole, whole);
  return whole;
}

Layout layout_like_tile(const Dims& shape, const Layout& tile) {
  return tile.is_dense() && !tile.is_contiguous() ? Layout::dense_like(shape, tile.strides)
                                                  : Layout::contiguous(shape);
}

std::optional<Tiles> tiles_in_place(std::string_view op, const Tensor& tensor,
                                    const std::shared_ptr<const Grid>& grid) {
  if (!is_split_tensor(tensor)) {
    return Tiles{tensor, {grid, tensor.defined() ? tensor.shape() : Dims()}};
  }
  std::optional<Translation> found = translation_over(op, tensor, grid);
  if (!found || found->picked != 0) return std::nullopt;
  return tiles_at(tensor, std::move(*found));
}

Tiles read_tiles(std::string_view op, const Tensor& tensor,
                 const std::shared_ptr<const Grid>& grid) {
  if (std::optional<Tiles> tiles = tiles_in_place(op, tensor, grid)) return std::move(*tiles);
  const std::optional<Translation> found = translation_over(op, tensor, grid);
  if (!found) return Viewing(tensor).read(op);
  Tiles tiles = tiles_at(tensor, *found);
  tiles.local = tiles.local.defined() ? tiles.local.clone(MemoryFormat::Contiguous)
                                      : empty(tiles.tiling.own_shape(), tensor.options());
  broadcast(tiles.local, grid->rank_at(found->owner, found->picked), grid->lines[found->picked])
      .wait();
  return tiles;
}

void write_tiles(std::string_view op, const Tensor& destination, const Tiles& values) {
  Tiles place{destination, {values.tiling.grid, destination.shape()}};
  if (is_split_tensor(destination)) {
    std::optional<Translation> found = translation_over(op, destination, values.tiling.grid);
    if (!found) {
      Viewing(destination).write(op, values);
      return;
    }
    place = tiles_at(destination, std::move(*found));
  }
  const Tensor local = fetched(op, values, place.tiling);
  if (place.local.defined()) place.local.copy_(local);
}

namespace {

/// The user's calls work on tiles. A graph only passes them through, and one rank may replay it
/// while another runs its code eagerly.
enum class Purpose : uint8_t { User, Graph };

Map taking_tile(const Tiling& tiling, Purpose purpose) {
  return [=](const Tensor& whole) {
    const CarryLineage compared(lineage_of(whole));
    Tensor tile = fetched("tile", read_tiles("tile", whole, tiling.grid), tiling).detach();
    const bool is_local = purpose == Purpose::User && !tiling.cuts.empty();
    set_locality(tile, is_local ? Locality::Tile : Locality::None);
    return tile;
  };
}

Map joining(const Tiling& tiling, const Layout& layout, Purpose purpose) {
  return [=](const Tensor& tile) {
    const Grid& grid = *tiling.grid;
    return joined_tiles(
        {tile, tiling}, layout,
        purpose == Purpose::User ? lineage_after("wrap", {}, grid) : unknown_lineage(grid));
  };
}

Tensor take_tile(const Tensor& tensor, const Tiling& tiling, Purpose purpose) {
  return linear_map("TileBackward0", tensor, taking_tile(tiling, purpose),
                    joining(tiling, layout_like("tile", tensor, MemoryFormat::Preserve), purpose));
}

}  // namespace

Tensor tile_of(const Tensor& tensor) {
  if (!is_split_tensor(tensor)) return tensor;
  const Viewing viewing(tensor);
  Tensor tile = take_tile(tensor, viewing.tiling(), Purpose::User);
  // It is a copy, so a write would be lost.
  if (!viewing.translation()) tile.impl().storage->forbid_writes();
  return tile;
}

Tensor tensor_of_tiles(const Tiles& tiles, const Layout& layout, const Tensor& lineage) {
  // The gradient of a gradient is joined by the same map, and must not share the lineage.
  const auto join = [tiling = tiles.tiling, layout, lineage](const Tensor& tile) {
    return joined_tiles({tile, tiling}, layout, lineage.defined() ? lineage.clone() : lineage);
  };
  return linear_map("WrapBackward0", tiles.local, join, taking_tile(tiles.tiling, Purpose::User));
}

std::optional<Parts> take_apart(const Tensor& tensor) {
  const std::optional<Tiles> found = tiles_in_place("compile", tensor, grid_of(tensor));
  if (!found || !found->local.impl().layout.is_dense()) return std::nullopt;
  // A lineage goes with positions in the storage, which a part loses as it becomes a whole.
  const bool covers = covers_split_array(tensor);
  const Layout& view = tensor.impl().layout;
  return Parts{
      take_tile(tensor, found->tiling, Purpose::Graph),
      covers ? lineage_of(tensor) : unknown_lineage(*found->tiling.grid),
      {found->tiling, covers ? view : layout_like_tile(view.shape, found->local.impl().layout)}};
}

Tensor put_together(const Parts& parts) {
  const auto join = [frame = parts.frame, lineage = parts.lineage](const Tensor& tile) {
    return joined_tiles({tile, frame.tiling}, frame.layout, lineage);
  };
  return linear_map("WrapBackward0", parts.tile, join,
                    taking_tile(parts.frame.tiling, Purpose::Graph));
}

}  // namespace distributed

Tensor InTiles::place(const Tensor& tensor) const { return tiled_as(tensor, tiling); }

SplitArray::SplitArray(Layout whole, distributed::Tiles own, Tensor checksums)
    : SplitValues(own.local.impl().storage,
                  "expected a tensor with all its values here, but got one that is split over "
                  "ranks; use mesh.gather() for the whole, or mesh.tile() for this rank's part"),
      layout(std::move(whole)),
      tiles(std::move(own)),
      lineage(std::move(checksums)) {
  has_been_made = true;
}

std::shared_ptr<const Placement> SplitArray::placement_of(const Tensor& view) const {
  std::shared_ptr<const Tiling> tiling = tiling_of(view);
  return tiling ? std::make_shared<InTiles>(std::move(tiling)) : nullptr;
}

Tensor SplitArray::gathered(const Tensor& view) const { return tiled_as(view, nullptr); }

std::shared_ptr<const Tiling> tiling_of(const Tensor& tensor) {
  if (!is_split_tensor(tensor)) return nullptr;
  Tiling tiling = distributed::Viewing(tensor).tiling();
  return tiling.cuts.empty() ? nullptr : std::make_shared<const Tiling>(std::move(tiling));
}

bool is_cut_along(const Tensor& tensor, distributed::Range dims) {
  const std::shared_ptr<const Tiling> tiling = tiling_of(tensor);
  return tiling && std::ranges::any_of(tiling->cuts, [&](const distributed::Cut& cut) {
           return cut.dim >= dims.begin && cut.dim < dims.end;
         });
}

Proposals::List placements_of(std::span<const Tensor> tensors) {
  Proposals::List placements;
  for (const Tensor& tensor : tensors) {
    if (auto placement = placement_of(tensor)) placements.push_back(std::move(placement));
  }
  return placements;
}

Tensor tiled_as(const Tensor& tensor, const std::shared_ptr<const Tiling>& tiling) {
  const std::shared_ptr<const Tiling> present = tiling_of(tensor);
  if (tiling ? present && *present == *tiling : !is_split_tensor(tensor)) return tensor;
  const Tiling wanted = tiling ? *tiling : Tiling{distributed::grid_of(tensor), tensor.shape()};
  const std::string_view op = tiling ? "split" : "gather";
  const auto move = [wanted, op](const Tensor& values) {
    using namespace distributed;
    const Tensor lineage = lineage_after(op, values, *wanted.grid);
    const CarryLineage compared(lineage);
    const Tiles source = read_tiles(op, values, wanted.grid);
    const Layout layout = layout_like(op, values, MemoryFormat::Preserve);
    const Tensor tile = blank(
        for_tile({layout, values.dtype(), Packing::LikeInputs}, wanted.own_shape()), source.local);
    if (source.tiling.has_boxes() && wanted.has_boxes()) {
      Fetch(op, source, wanted).paste({tile, wanted.own_box()});
    } else {
      tile.copy_(fetched(op, source, wanted));
    }
    return joined_tiles({tile, wanted}, layout, lineage);
  };
  // The values stay the same, and the backward pass gives each gradient its tensor's tiles.
  return distributed::linear_map(tiling ? "SplitBackward0" : "GatherBackward0", tensor, move, {});
}

}  // namespace plait
