#include <algorithm>
#include <tuple>
#include <unordered_set>
#include <utility>

#include "autograd/history.h"
#include "core/split.h"
#include "core/tracer.h"
#include "distributed/communicate.h"
#include "distributed/linear_map.h"
#include "distributed/spatial/descent.h"
#include "distributed/spatial/rank_local.h"
#include "distributed/spatial/same_values.h"
#include "distributed/spatial/split_array.h"
#include "plait/distributed/spatial.h"
#include "plait/generator.h"
#include "plait/grad_mode.h"
#include "plait/ops/creation.h"

namespace plait::distributed {
namespace {

constexpr size_t kMostSpatialAxes = 3;

/// A program that handles tiles itself may make tensors for them, which must stay ordinary.
void withdraw_proposals() { Proposals::in_force().clear(); }

/// The world's ranks that differ from this one only along `axes`.
std::vector<int> line_through(const Grid& grid, const GroupState& all, Axes axes) {
  std::vector<int64_t> ranks = {0};
  for (size_t axis = 0; axis < grid.shape.size(); ++axis) {
    const bool varies = (axes >> axis & 1U) != 0;
    for (const int64_t before : std::exchange(ranks, {})) {
      for (int64_t i = 0; i < grid.shape[axis]; ++i) {
        if (varies || i == grid.coordinates[axis]) ranks.push_back(before * grid.shape[axis] + i);
      }
    }
  }
  std::vector<int> members;
  members.reserve(ranks.size());
  for (const int64_t rank : ranks) members.push_back(all.members[rank]);
  return members;
}

/// The dimension that each axis splits. Only the first axis splits what has too few dimensions to
/// be an image, such as class labels.
Dims dims_for(std::string_view op, const Grid& grid, const Dims& shape) {
  PLAIT_CHECK_AS(ValueError, !shape.empty(), "{}: expected at least one dimension, but got none",
                 op);
  const int64_t spatial = grid.shape.rank() - 1;
  Dims dims = {0};
  if (shape.rank() < spatial + (grid.shape[0] > 1 ? 1 : 0)) return dims;
  for (int64_t dim = shape.rank() - spatial; dim < shape.rank(); ++dim) dims.push_back(dim);
  return dims;
}

/// A tile that the rank loaded itself is not known to be one until it is wrapped. By then a weight
/// may have been used on it, which shows as a leaf behind it of another size.
void refuse_weights_behind(const Tensor& tile) {
  if (!is_grad_enabled() || !tile.requires_grad()) return;
  if (any_rank_local({&tile, 1})) return refuse_partial_gradients("wrap", {&tile, 1});
  const Edge first = gradient_edge(tile);
  std::vector<const Node*> open = {first.node.get()};
  std::unordered_set<const Node*> seen = {nullptr, first.node.get()};
  while (!open.empty()) {
    const Node& node = *open.back();
    open.pop_back();
    const Tensor leaf = node.leaf();
    PLAIT_CHECK(
        !leaf.defined() || leaf.numel() == tile.numel(),
        "wrap: the tile was computed from a tensor of shape {}, which would get only this "
        "rank's part of its gradient; wrap the input first, and compute on the split tensor",
        leaf.shape());
    for (const Edge& edge : node.edges()) {
      if (seen.insert(edge.node.get()).second) open.push_back(edge.node.get());
    }
  }
}

Tiling even_tiling(std::string_view op, const std::shared_ptr<const Grid>& grid,
                   const Dims& shape) {
  check_shape(op, shape);
  const Dims dims = dims_for(op, *grid, shape);
  Tiling tiling{grid, shape};
  for (size_t axis = 0; axis < dims.size(); ++axis) {
    if (grid->shape[axis] == 1) continue;
    tiling.add(Cut::even(dims[axis], 1U << axis, shape[dims[axis]], grid->shape[axis]));
  }
  return tiling;
}

bool lies_as_wrapped(const Tiling& tiling) {
  const auto place = [](const Cut& cut) { return std::tuple(cut.dim, cut.axes, cut.is_plain()); };
  return std::ranges::equal(tiling.cuts, even_tiling("tile", tiling.grid, tiling.shape).cuts, {},
                            place, place);
}

/// The layout of every rank's tile. In a dry run they are all like this one's.
std::vector<Layout> layouts_of_tiles(const Grid& grid, const Tensor& tile) {
  const int size = grid.group.size();
  if (size > 1)
    agree("wrap", fmt::format("{} dimensions of {}", tile.dim(), tile.dtype()), grid.group);
  if (!grid.is_connected) return std::vector(size, tile.impl().layout);
  interrupt_trace("calls mesh.wrap without the whole shape");
  std::vector<int64_t> own(tile.shape().begin(), tile.shape().end());
  std::ranges::copy(tile.strides(), std::back_inserter(own));
  const auto all = stack_of_ranks(tensor(own), grid.group).to_vector<int64_t>();
  std::vector<Layout> layouts;
  for (auto next = all.begin(); next != all.end(); next += 2 * tile.dim()) {
    const auto strides = next + tile.dim();
    layouts.push_back({Dims(next, strides), Dims(strides, strides + tile.dim())});
  }
  return layouts;
}

Tiling tiling_of_tiles(const std::shared_ptr<const Grid>& grid, const std::vector<Layout>& tiles) {
  std::vector<Dims> shapes;
  shapes.reserve(tiles.size());
  for (const Layout& tile : tiles) shapes.push_back(tile.shape);
  const Dims dims = dims_for("wrap", *grid, shapes[0]);
  Tiling tiling{grid, shapes[0]};
  for (size_t axis = 0; axis < dims.size(); ++axis) {
    if (grid->shape[axis] == 1) continue;
    Cut& cut = tiling.cuts.emplace_back(Cut{dims[axis], 1U << axis, {}});
    int64_t& end = tiling.shape[cut.dim] = 0;
    for (Dims place = Dims::filled(grid->shape.size(), 0); place[axis] < grid->shape[axis];
         ++place[axis]) {
      cut.parts.push_back({end, end + shapes[grid->rank_at(place)][cut.dim]});
      end = cut.parts.back().end;
    }
  }
  for (size_t rank = 0; rank < shapes.size(); ++rank) {
    const Dims place = grid->place_of(static_cast<int64_t>(rank), ~0U);
    PLAIT_CHECK_AS(ValueError, shapes[rank] == shape_of(tiling.box_at(place)),
                   "wrap: expected a tile of shape {} at {} of the mesh, to fit the others, but "
                   "rank {} has {}",
                   shape_of(tiling.box_at(place)), place, rank, shapes[rank]);
  }
  for (const Cut& cut : tiling.cuts) {
    PLAIT_CHECK_AS(
        ValueError, tiling.shape[cut.dim] > 1 && tiling.shape.product() > 0,
        "wrap: expected something to share along dimension {}, but the whole has shape {}", cut.dim,
        tiling.shape);
  }
  return tiling;
}

}  // namespace

bool is_split(const Tensor& tensor) { return is_split_tensor(tensor); }

SplitLike::SplitLike(const std::vector<Tensor>& models)
    : proposals_(std::make_unique<Proposals>(placements_of(models))) {}

SplitLike::~SplitLike() = default;

Mesh::Mesh(int64_t data, const Dims& spatial, const Group& group) {
  const std::shared_ptr<GroupState> all = joined("Mesh", group);
  Grid grid{{data}, {}, Group(all), {}, all->is_connected()};
  grid.shape.append(spatial.begin(), spatial.end());
  const auto is_possible = [&](int64_t size) { return size >= 1 && size <= all->size(); };
  PLAIT_CHECK_AS(ValueError,
                 spatial.size() <= kMostSpatialAxes &&
                     std::ranges::all_of(grid.shape, is_possible) &&
                     grid.shape.product() == all->size(),
                 "Mesh: expected data and up to 3 spatial sizes whose product is the {} ranks, but "
                 "got data={} and spatial={}",
                 all->size(), data, spatial);
  agree("Mesh", plait::to_string(grid.shape), group);
  grid.coordinates = grid.place_of(all->rank, ~0U, grid.shape);
  Axes long_axes = 0;
  for (size_t axis = 0; axis < grid.shape.size(); ++axis) {
    if (grid.shape[axis] > 1) long_axes |= 1U << axis;
  }
  for (Axes axes = 0; axes < 1U << grid.shape.size(); ++axes) {
    if ((axes & long_axes) != axes) {
      grid.lines.push_back(grid.lines[axes & long_axes]);
    } else {
      grid.lines.push_back(axes == long_axes ? grid.group
                                             : subgroup(*all, line_through(grid, *all, axes)));
    }
  }
  grid_ = std::make_shared<const Grid>(std::move(grid));
}

const Dims& Mesh::shape() const { return grid_->shape; }
const Dims& Mesh::coordinates() const { return grid_->coordinates; }
Group Mesh::group() const { return grid_->group; }

std::vector<std::pair<int64_t, int64_t>> Mesh::bounds(const Dims& shape) const {
  withdraw_proposals();
  std::vector<std::pair<int64_t, int64_t>> bounds;
  for (const Range range : even_tiling("bounds", grid_, shape).own_box()) {
    bounds.emplace_back(range.begin, range.end);
  }
  return bounds;
}

Tensor Mesh::split(const Tensor& whole) const {
  withdraw_proposals();
  const auto tiling = std::make_shared<const Tiling>(even_tiling("split", grid_, whole.shape()));
  if (!is_split(whole)) check_same_on_all_ranks(whole, grid_->group);
  const Tensor split = tiled_as(whole, tiling->cuts.empty() ? nullptr : tiling);
  return split.is_same(whole) ? whole.clone() : split;
}

Tensor Mesh::wrap(const Tensor& tile, const std::optional<Dims>& shape) const {
  withdraw_proposals();
  PLAIT_CHECK_AS(ValueError, !is_split(tile), "wrap: expected a tile, but got a split tensor");
  PLAIT_CHECK_AS(ValueError, shape || locality_of(tile) != Locality::OddTile,
                 "wrap: expected a tile of a tensor that is split as mesh.split() does it, but got "
                 "one of a tensor that is split along other dimensions; take "
                 "mesh.tile(mesh.split(y)) for mesh.tile(y)");
  if (grid_->group.size() > 1) refuse_weights_behind(tile);
  const std::vector<Layout> tiles =
      shape ? std::vector{tile.impl().layout} : layouts_of_tiles(*grid_, tile);
  const int64_t number = shape ? 0 : ++grid_->joint_wraps;
  const Tiling tiling = shape ? even_tiling("wrap", grid_, *shape) : tiling_of_tiles(grid_, tiles);
  PLAIT_CHECK_AS(ValueError, tile.shape() == shape_of(tiling.own_box()),
                 "wrap: expected the tile {} of a tensor of shape {}, but got one of shape {}",
                 to_string(tiling.own_box()), tiling.shape, tile.shape());
  // The ranks must choose one order of dimensions, which an empty tile does not show.
  const Layout& largest = *std::ranges::max_element(tiles, {}, &Layout::numel);
  return tensor_of_tiles({tile, tiling}, layout_like_tile(tiling.shape, largest),
                         lineage_of_wrap(number, *grid_));
}

// NOLINTBEGIN(readability-convert-member-functions-to-static): they read as the others' inverses
Tensor Mesh::gather(const Tensor& tensor) const {
  withdraw_proposals();
  return tiled_as(tensor, nullptr);
}

Tensor Mesh::tile(const Tensor& tensor) const {
  withdraw_proposals();
  Tensor own = tile_of(tensor);
  const std::shared_ptr<const Tiling> tiling = tiling_of(tensor);
  if (tiling && !lies_as_wrapped(*tiling)) set_locality(own, Locality::OddTile);
  return own;
}

Tensor Mesh::share(const Tensor& weight, const Tensor& split) const {
  PLAIT_CHECK_AS(ValueError, !is_split(weight),
                 "share: expected an ordinary tensor to share, but got a split one");
  const std::shared_ptr<const Tiling> tiling = tiling_of(split);
  if (!tiling) return weight;
  const auto lend = [](const Tensor& whole) {
    Tensor own = whole.detach();
    set_locality(own, Locality::Tile);
    return own;
  };
  const auto add_up = [ranks = tiling->grid->lines[tiling->axes()]](const Tensor& part) {
    Tensor total = empty(part.shape(), {part.dtype(), part.device()});
    all_reduce_together("share_backward", {total}, {part}, ReduceOp::Sum, ranks).wait();
    return total;
  };
  return linear_map("ShareBackward0", weight, lend, add_up);
}
// NOLINTEND(readability-convert-member-functions-to-static)

void Mesh::replicate(const std::vector<Tensor>& tensors) const {
  const Tensor seed = default_generator().get_state();
  broadcast(seed, 0, grid_->group).wait();
  default_generator().set_state(seed);
  std::vector<Tensor> whole = tensors;
  std::erase_if(whole, is_split_tensor);
  broadcast_data(whole, grid_->group);
}

void Mesh::replicate(const nn::Module& module) const {
  std::vector<Tensor> tensors = module.parameters();
  std::ranges::copy(module.buffers(), std::back_inserter(tensors));
  replicate(tensors);
}

}  // namespace plait::distributed
