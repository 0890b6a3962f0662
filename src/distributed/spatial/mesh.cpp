#include <algorithm>
#include <cmath>

#include "core/split.h"
#include "core/tracer.h"
#include "distributed/communicate.h"
#include "distributed/spatial/split_array.h"
#include "ops/value_checks.h"
#include "plait/distributed/spatial.h"
#include "plait/generator.h"
#include "plait/grad_mode.h"
#include "plait/ops/creation.h"
#include "plait/ops/pointwise.h"
#include "plait/ops/views.h"

namespace plait::distributed {
namespace {

constexpr size_t kMostSpatialAxes = 3;

Dims coordinates_of(int64_t rank, const Dims& shape) {
  Dims coordinates = shape;
  for (size_t axis = shape.size(); axis-- > 0; rank /= shape[axis]) {
    coordinates[axis] = rank % shape[axis];
  }
  return coordinates;
}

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

/// Ranks that load different samples would otherwise stitch them into one. They compare some
/// thousand values, and allow for processors that round differently.
void check_same_on_all_ranks(const Tensor& whole, const Group& group) {
  constexpr double kMostValues = 4096;
  constexpr double kTolerance = 1e-2;
  if (group.size() == 1 || is_split(whole) || whole.numel() == 0) return;
  const NoGrad no_grad;
  Tensor some = whole;
  double room = kMostValues;
  for (int64_t dim = 0; dim < whole.dim(); ++dim) {
    const auto count =
        static_cast<int64_t>(std::pow(room, 1.0 / static_cast<double>(whole.dim() - dim)));
    some = slice(some, dim, 0, {}, ceil_div(whole.size(dim), std::max<int64_t>(count, 1)));
    room /= static_cast<double>(some.size(dim));
  }
  some = some.to(DType::Float64);
  const std::vector<Tensor> bounds = {some.clone(), -some};
  all_reduce_together("split", bounds, bounds, ReduceOp::Max, group).wait();
  require(logical_not(bounds[0] + bounds[1] > abs(some).amax() * kTolerance),
          {"split: expected a tensor that is the same on all ranks, but got different values; load "
           "one batch on all of them, or use mesh.wrap() for tiles",
           true});
}

Tiling even_tiling(std::string_view op, const std::shared_ptr<const Grid>& grid,
                   const Dims& shape) {
  check_shape(op, shape);
  const Dims dims = dims_for(op, *grid, shape);
  Tiling tiling{grid, shape};
  for (size_t axis = 0; axis < dims.size(); ++axis) {
    if (grid->shape[axis] == 1) continue;
    tiling.add(Cut::even(dims[axis], axis, shape[dims[axis]], grid->shape[axis]));
  }
  return tiling;
}

/// Every rank's tile's shape. In a dry run they are all like this one's.
std::vector<Dims> shapes_of_tiles(const Grid& grid, const Tensor& tile) {
  const int size = grid.group.size();
  if (size > 1)
    agree("wrap", fmt::format("{} dimensions of {}", tile.dim(), tile.dtype()), grid.group);
  if (!grid.group.state()->is_connected()) return std::vector(size, tile.shape());
  interrupt_trace("calls mesh.wrap without the whole shape");
  const std::vector<int64_t> own(tile.shape().begin(), tile.shape().end());
  const auto all = stack_of_ranks(tensor(own), grid.group).to_vector<int64_t>();
  std::vector<Dims> shapes;
  for (auto next = all.begin(); next != all.end(); next += tile.dim()) {
    shapes.emplace_back(next, next + tile.dim());
  }
  return shapes;
}

Tiling tiling_of_tiles(const std::shared_ptr<const Grid>& grid, const Tensor& tile) {
  const Dims dims = dims_for("wrap", *grid, tile.shape());
  const std::vector<Dims> shapes = shapes_of_tiles(*grid, tile);
  Tiling tiling{grid, shapes[0]};
  for (size_t axis = 0; axis < dims.size(); ++axis) {
    if (grid->shape[axis] == 1) continue;
    Cut& cut = tiling.cuts.emplace_back(Cut{dims[axis], axis, {}});
    int64_t& end = tiling.shape[cut.dim] = 0;
    for (Dims place = Dims::filled(grid->shape.size(), 0); place[axis] < grid->shape[axis];
         ++place[axis]) {
      cut.parts.push_back({end, end + shapes[grid->rank_at(place)][cut.dim]});
      end = cut.parts.back().end;
    }
  }
  for (size_t rank = 0; rank < shapes.size(); ++rank) {
    const Dims place = coordinates_of(static_cast<int64_t>(rank), grid->shape);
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

Mesh::Mesh(int64_t data, const Dims& spatial, const Group& group) {
  const std::shared_ptr<GroupState> all = joined("Mesh", group);
  Grid grid{{data}, {}, Group(all), {}};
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
  grid.coordinates = coordinates_of(all->rank, grid.shape);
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
  std::vector<std::pair<int64_t, int64_t>> bounds;
  for (const Range range : even_tiling("bounds", grid_, shape).own_box()) {
    bounds.emplace_back(range.begin, range.end);
  }
  return bounds;
}

Tensor Mesh::split(const Tensor& whole) const {
  const auto tiling = std::make_shared<const Tiling>(even_tiling("split", grid_, whole.shape()));
  check_same_on_all_ranks(whole, grid_->group);
  const Tensor split = tiled_as(whole, tiling->cuts.empty() ? nullptr : tiling);
  return split.is_same(whole) ? whole.clone() : split;
}

Tensor Mesh::wrap(const Tensor& tile, const std::optional<Dims>& shape) const {
  PLAIT_CHECK_AS(ValueError, !is_split(tile), "wrap: expected a tile, but got a split tensor");
  const Tiling tiling = shape ? even_tiling("wrap", grid_, *shape) : tiling_of_tiles(grid_, tile);
  PLAIT_CHECK_AS(ValueError, tile.shape() == shape_of(tiling.own_box()),
                 "wrap: expected the tile {} of a tensor of shape {}, but got one of shape {}",
                 to_string(tiling.own_box()), tiling.shape, tile.shape());
  return tensor_of_tiles({tile, tiling});
}

// NOLINTBEGIN(readability-convert-member-functions-to-static): they read as the others' inverses
Tensor Mesh::gather(const Tensor& tensor) const { return tiled_as(tensor, nullptr); }
Tensor Mesh::tile(const Tensor& tensor) const { return tile_of(tensor); }
// NOLINTEND(readability-convert-member-functions-to-static)

void Mesh::replicate(const std::vector<Tensor>& tensors) const {
  const Tensor seed = default_generator().get_state();
  broadcast(seed, 0, grid_->group).wait();
  default_generator().set_state(seed);
  broadcast_data(tensors, grid_->group);
}

void Mesh::replicate(const nn::Module& module) const {
  std::vector<Tensor> tensors = module.parameters();
  std::ranges::copy(module.buffers(), std::back_inserter(tensors));
  replicate(tensors);
}

}  // namespace plait::distributed
