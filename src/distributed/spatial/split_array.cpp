#include "distributed/spatial/split_array.h"

#include <algorithm>
#include <utility>

#include "core/split.h"
#include "core/tracer.h"
#include "distributed/communicate.h"
#include "distributed/linear_map.h"
#include "distributed/spatial/descent.h"
#include "distributed/spatial/fetch.h"
#include "distributed/spatial/local.h"
#include "distributed/spatial/rank_local.h"
#include "ops/creation/copy.h"
#include "plait/distributed/collectives.h"
#include "plait/ops/creation.h"

namespace plait {
namespace distributed {
namespace {

/// A dimension of the array that is cut, or all those that lie between two such in memory.
struct Segment {
  int64_t stride;
  int64_t size;
  int64_t tile_stride;
  const Cut* cut;
};

/// From the fastest to the slowest.
SmallVector<Segment, 9> segments_of(const SplitArray& array) {
  const Tiling& tiling = array.tiles.tiling;
  SmallVector<const Cut*, 4> cuts;
  for (const Cut& cut : tiling.cuts) cuts.push_back(&cut);
  std::ranges::sort(cuts, {}, [&](const Cut* cut) { return array.layout.strides[cut->dim]; });
  SmallVector<Segment, 9> segments;
  int64_t stride = 1;
  int64_t tile_stride = 1;
  const auto add = [&](int64_t size, int64_t tile_size, const Cut* cut) {
    segments.push_back({stride, size, tile_stride, cut});
    stride *= size;
    tile_stride *= std::max<int64_t>(tile_size, 1);
  };
  for (const Cut* cut : cuts) {
    const int64_t between = array.layout.strides[cut->dim] / stride;
    add(between, between, nullptr);
    add(tiling.shape[cut->dim], array.tiles.local.shape()[cut->dim], cut);
  }
  add(array.layout.numel() / stride, array.layout.numel() / stride, nullptr);
  return segments;
}

/// A Location, with the layout over the tile in place of a tensor.
struct Translation {
  Tiling tiling;
  Layout local;
  Axes picked = 0;
  Dims owner{};

  /// `dim` of the view takes every `step`-th position from `start` on; with -1 there is only one.
  void follow(const Segment& segment, int64_t dim, int64_t start, int64_t step) {
    const Cut& cut = *segment.cut;
    const int64_t own = tiling.grid->coordinates[cut.axis];
    if (dim < 0) {
      picked |= 1U << cut.axis;
      const auto holds = [&](Range part) { return part.contains({start, start + 1}); };
      owner[cut.axis] = std::ranges::find_if(cut.parts, holds) - cut.parts.begin();
    } else {
      const auto index = [&](int64_t position) {
        return std::clamp<int64_t>(ceil_div(position - start, step), 0, tiling.shape[dim]);
      };
      Cut viewed{dim, cut.axis, {}};
      for (const Range part : cut.parts)
        viewed.parts.push_back({index(part.begin), index(part.end)});
      local.shape[dim] = viewed.parts[own].size();
      start += viewed.parts[own].begin * step;
      tiling.add(std::move(viewed));
    }
    local.offset += (start - cut.parts[own].begin) * segment.tile_stride;
  }
};

Translation translate(std::string_view op, const Tensor& tensor) {
  const SplitArray& array = SplitArray::of(tensor);
  const Layout& view = tensor.impl().layout;
  const Layout& tile = array.tiles.local.impl().layout;
  const std::shared_ptr<const Grid>& grid = array.tiles.tiling.grid;
  const auto require = [&](bool holds) {
    PLAIT_CHECK(holds,
                "{}: cannot view a tensor of shape {} as {}, since that would merge or divide a "
                "dimension that is split over ranks; reduce over several dimensions at once, as in "
                "x.sum((2, 3)), or use mesh.gather() first",
                op, array.layout.shape, view.shape);
  };
  require(tensor.dtype() == array.tiles.local.dtype());
  if (view == array.layout) return {array.tiles.tiling, tile, 0, grid->coordinates};
  Translation result{
      {grid, view.shape}, {view.shape, view.strides, tile.offset}, 0, grid->coordinates};
  if (view.numel() == 0) return result;
  require(view.offset + view.extent() <= array.layout.numel());
  for (const Segment& segment : segments_of(array)) {
    const int64_t start = view.offset / segment.stride % segment.size;
    int64_t last = start;
    int64_t follower = -1;
    for (int64_t d = 0; d < view.rank(); ++d) {
      const int64_t step = view.strides[d] / segment.stride;
      if (view.shape[d] == 1 || step == 0 || step >= segment.size) continue;
      require(view.strides[d] % segment.stride == 0 && (segment.cut == nullptr || follower < 0));
      follower = d;
      last += (view.shape[d] - 1) * step;
      result.local.strides[d] = step * segment.tile_stride;
    }
    require(last < segment.size);
    if (segment.cut == nullptr) {
      result.local.offset += start * segment.tile_stride;
    } else {
      result.follow(segment, follower, start,
                    follower < 0 ? 1 : view.strides[follower] / segment.stride);
    }
  }
  if (result.local.numel() == 0) result.local.offset = tile.offset;
  return result;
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

Location locate(std::string_view op, const Tensor& tensor,
                const std::shared_ptr<const Grid>& grid) {
  if (!is_split_tensor(tensor))
    return {{tensor, {grid, tensor.defined() ? tensor.shape() : Dims()}}};
  Translation found = translate(op, tensor);
  PLAIT_CHECK(found.tiling.grid == grid,
              "{}: expected tensors that are split over one mesh, but got two meshes; use "
              "mesh.gather() first",
              op);
  Tensor local;
  if (found.owner == grid->coordinates) {
    local = alias(SplitArray::of(tensor).tiles.local, std::move(found.local));
    local.impl().hides_writes = tensor.impl().hides_writes;
  }
  return {{local, std::move(found.tiling)}, found.picked, std::move(found.owner)};
}

Tiles read_tiles(std::string_view op, const Tensor& tensor,
                 const std::shared_ptr<const Grid>& grid) {
  Location location = locate(op, tensor, grid);
  if (location.picked == 0) return std::move(location.tiles);
  Tensor& local = location.tiles.local;
  local = local.defined()
              ? local.clone(MemoryFormat::Contiguous)
              : empty(shape_of(location.tiles.tiling.own_box()), {tensor.dtype(), tensor.device()});
  broadcast(local, grid->rank_at(location.owner, location.picked), grid->lines[location.picked])
      .wait();
  return std::move(location.tiles);
}

void write_tiles(std::string_view op, const Tensor& destination, const Tiles& values) {
  const Tiles place = locate(op, destination, values.tiling.grid).tiles;
  const Tensor local = fetched(op, values, place.tiling);
  if (place.local.defined()) place.local.copy_(local);
}

namespace {

const std::shared_ptr<const Grid>& grid_of(const Tensor& split) {
  return SplitArray::of(split).tiles.tiling.grid;
}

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
  return take_tile(tensor, translate("tile", tensor).tiling, Purpose::User);
}

Tensor tensor_of_tiles(const Tiles& tiles, const Layout& layout, const Tensor& lineage) {
  // The gradient of a gradient is joined by the same map, and must not share the lineage.
  const auto join = [tiling = tiles.tiling, layout, lineage](const Tensor& tile) {
    return joined_tiles({tile, tiling}, layout, lineage.defined() ? lineage.clone() : lineage);
  };
  return linear_map("WrapBackward0", tiles.local, join, taking_tile(tiles.tiling, Purpose::User));
}

std::optional<Parts> take_apart(const Tensor& tensor) {
  const Translation found = translate("compile", tensor);
  if (found.picked != 0 || !found.local.is_dense()) return std::nullopt;
  // A lineage goes with positions in the storage, which a part loses as it becomes a whole.
  const bool covers = covers_split_array(tensor);
  const Layout& view = tensor.impl().layout;
  return Parts{take_tile(tensor, found.tiling, Purpose::Graph),
               covers ? lineage_of(tensor) : unknown_lineage(*found.tiling.grid),
               {found.tiling, covers ? view : layout_like_tile(view.shape, found.local)}};
}

Tensor put_together(const Parts& parts) {
  const auto join = [frame = parts.frame, lineage = parts.lineage](const Tensor& tile) {
    return joined_tiles({tile, frame.tiling}, frame.layout, lineage);
  };
  return linear_map("WrapBackward0", parts.tile, join,
                    taking_tile(parts.frame.tiling, Purpose::Graph));
}

}  // namespace distributed

namespace {

class InTiles final : public Placement {
 public:
  explicit InTiles(std::shared_ptr<const Tiling> tiling) : tiling_(std::move(tiling)) {}
  Tensor place(const Tensor& tensor) const override { return tiled_as(tensor, tiling_); }

 private:
  std::shared_ptr<const Tiling> tiling_;
};

}  // namespace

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

void check_split_view(std::string_view op, const Tensor& view) { distributed::translate(op, view); }

std::shared_ptr<const Tiling> tiling_of(const Tensor& tensor) {
  if (!is_split_tensor(tensor)) return nullptr;
  Tiling tiling = distributed::translate("backward", tensor).tiling;
  return tiling.cuts.empty() ? nullptr : std::make_shared<const Tiling>(std::move(tiling));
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
    const Box box = wanted.own_box();
    const Piece tile{
        blank(for_tile({layout, values.dtype(), Packing::LikeInputs}, shape_of(box)), source.local),
        box};
    Fetch(op, source, wanted).paste(tile);
    return joined_tiles({tile.values, wanted}, layout, lineage);
  };
  // The values stay the same, and the backward pass gives each gradient its tensor's tiles.
  return distributed::linear_map(tiling ? "SplitBackward0" : "GatherBackward0", tensor, move, {});
}

}  // namespace plait
