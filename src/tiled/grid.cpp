#include "tiled/grid.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <utility>

#include "core/host.h"
#include "tiled/parts.h"

namespace plait::tiled {
namespace {

using graph::kNone;

/// By how much halos may multiply the work of a pass.
constexpr double kMostRepeats = 16;

Wish wish_for(const Target& target, const Box& box) {
  return {target.wish.position, std::move(parts_for(target.wish.node, box)[0])};
}

/// The next size below `step` that cuts `extent` into nearly equal parts. It is round, so that
/// tiles meet the model's strides alike and can use the same kernels.
int64_t smaller_step(int64_t extent, int64_t step) {
  for (int64_t count = ceil_div(extent, step);;) {
    count += std::max<int64_t>(count / 8, 1);
    const int64_t even = ceil_div(extent, count);
    const auto unit = static_cast<int64_t>(
        std::clamp<uint64_t>(std::bit_floor(static_cast<uint64_t>(even)) / 8, 1, 64));
    const int64_t rounded = ceil_div(even, unit) * unit;
    if (rounded < step) return rounded;
  }
}

}  // namespace

int64_t Tile::peak_bytes() const {
  const graph::Ir& ir = graph->ir();
  int64_t bytes = graph->planned_bytes();
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (inputs[i].is_part) bytes += 2 * bytes_of(ir.inputs[i]);
  }
  for (const Ref& result : ir.results) bytes += 2 * bytes_of(result);
  int64_t staged = 0;
  for (const Node& node : ir.nodes) {
    if (!node.kernel) continue;
    each_ref(node, [&](const Ref& ref) {
      if (ir.buffers[ref.buffer].kind != Buffer::Kind::Temporary) return;
      staged = std::max(staged, bytes_of(ref));
    });
  }
  return bytes + staged;
}

Grid::Grid(const Whole& whole, std::span<const Target> targets) : whole_(whole), targets_(targets) {
  for (size_t t = 0; t < targets.size(); ++t) {
    const Dims& shape = targets[t].shape();
    for (int64_t dim = 0; dim < shape.rank(); ++dim) {
      if (shape[dim] == 1) continue;
      const auto followed = targets.size() > 1 ? followed_by(targets[t], dim) : std::nullopt;
      auto axis = std::ranges::find_if(axes_, [&](const Axis& known) {
        return followed && known.followed == followed && known.dims[t] == kNone;
      });
      if (axis == axes_.end()) {
        axis = axes_.insert(axis, {1, 1, Dims::filled(targets.size(), kNone), followed});
      }
      axis->dims[t] = dim;
      axis->extent = axis->step = std::max(axis->extent, shape[dim]);
    }
  }
}

std::optional<std::pair<BufferId, size_t>> Grid::followed_by(const Target& target,
                                                             int64_t dim) const {
  Box line = middle_of(target.shape());
  const TileGraph for_point(whole_, {wish_for(target, line)});
  line[dim] = {0, target.shape()[dim]};
  const TileGraph for_line(whole_, {wish_for(target, line)});
  for (const Ref& input : whole_.ir.inputs) {
    if (!whole_.homes[input.buffer].argument) continue;
    Dims growth = Dims::filled(input.layout.shape.size(), 0);
    for (const auto& [graph, sign] : {std::pair(&for_line, 1), std::pair(&for_point, -1)}) {
      for (const Box& box : graph->boxes_read(input.buffer)) {
        for (size_t d = 0; d < box.size(); ++d) growth[d] += sign * box[d].size();
      }
    }
    const int64_t* most = std::ranges::max_element(growth);
    if (most != growth.end() && *most > 0) return std::pair(input.buffer, most - growth.begin());
  }
  return std::nullopt;
}

std::vector<std::pair<size_t, Box>> Grid::boxes_at(const Box& place, bool with_all) const {
  std::vector<std::pair<size_t, Box>> boxes;
  for (size_t t = 0; t < targets_.size(); ++t) {
    Box box = distributed::whole_box(targets_[t].shape());
    bool takes_part = true;
    for (size_t a = 0; a < axes_.size(); ++a) {
      const int64_t dim = axes_[a].dims[t];
      if (dim == kNone) {
        takes_part = takes_part && (with_all || place[a].begin == 0);
        continue;
      }
      const auto scaled = [&, size = box[dim].end](int64_t position) {
        return static_cast<int64_t>(static_cast<__int128>(position) * size / axes_[a].extent);
      };
      box[dim] = {scaled(place[a].begin), scaled(place[a].end)};
    }
    if (takes_part && !is_empty(box)) boxes.emplace_back(t, std::move(box));
  }
  return boxes;
}

TileGraph Grid::graph_for(const std::vector<std::pair<size_t, Box>>& boxes) const {
  std::vector<Wish> wishes;
  wishes.reserve(boxes.size());
  for (const auto& [target, box] : boxes) wishes.push_back(wish_for(targets_[target], box));
  return {whole_, std::move(wishes)};
}

Tile Grid::tile_at(const Box& place) const {
  Tile tile{boxes_at(place), {}, {}};
  TileGraph::Linked linked = graph_for(tile.results).link();
  tile.inputs = std::move(linked.inputs);
  tile.graph = std::make_unique<graph::Executable>(std::move(linked.ir));
  return tile;
}

int64_t Grid::tile_count() const {
  int64_t count = targets_.empty() ? 0 : 1;
  for (const Axis& axis : axes_) count *= axis.count();
  return count;
}

Tile Grid::tile(int64_t index) const {
  Box place(axes_.size(), Range());
  for (size_t a = axes_.size(); a-- > 0;) {
    place[a] = axes_[a].part(index % axes_[a].count());
    index /= axes_[a].count();
  }
  return tile_at(place);
}

Tile Grid::largest_tile() const {
  // Tiles differ by the borders that they touch, and by how they meet the model's strides.
  constexpr int64_t kMostTried = 8;
  Box place;
  for (const Axis& axis : axes_) place.push_back(axis.part(0));
  double most = graph_for(boxes_at(place)).bytes();
  for (size_t a = 0; a < axes_.size(); ++a) {
    const int64_t count = axes_[a].count();
    for (int64_t index = 1; index < count; ++index) {
      if (index == kMostTried) index = count - 1;
      Box other = place;
      other[a] = axes_[a].part(index);
      const double bytes = graph_for(boxes_at(other)).bytes();
      if (bytes <= most) continue;
      most = bytes;
      place = other;
    }
  }
  return tile_at(place);
}

Box Grid::middle_place() const {
  Box place;
  for (const Axis& axis : axes_) {
    place.push_back(Range{0, axis.step}.shifted((axis.extent - axis.step) / 2));
  }
  return place;
}

double Grid::typical_bytes() const { return graph_for(boxes_at(middle_place(), true)).bytes(); }

double Grid::work_of_targets() const {
  double work = 0;
  for (const auto& [target, box] : boxes_at(middle_place(), true)) {
    double tiles = 1;
    for (const Axis& axis : axes_) {
      if (axis.dims[target] != kNone) tiles *= static_cast<double>(axis.count());
    }
    work += tiles * graph_for({{target, box}}).bytes();
  }
  return work;
}

bool Grid::shrink_once(double most_work) {
  // The power of a tile's size that its memory goes with. Where that is 1, cutting adds no work,
  // and below this start nearly all of a tile is its halo.
  double best_power = 0.05;
  Axis* best = nullptr;
  const double before = typical_bytes();
  for (Axis& axis : axes_) {
    if (axis.step == 1) continue;
    const int64_t step = std::exchange(axis.step, ceil_div(axis.step, 2));
    const double power = std::log(before / typical_bytes()) /
                         std::log(static_cast<double>(step) / static_cast<double>(axis.step));
    axis.step = step;
    // Ties go to the outer dimension, whose parts lie closer together.
    if (power < best_power + 1e-3) continue;
    best_power = power;
    best = &axis;
  }
  if (best == nullptr) return false;
  const int64_t step = std::exchange(best->step, smaller_step(best->extent, best->step));
  if (work_of_targets() <= most_work) return true;
  best->step = step;
  return false;
}

void Grid::shrink_to(int64_t memory) {
  const double most_work = kMostRepeats * work_of_targets();
  while (true) {
    const int64_t peak = largest_tile().peak_bytes();
    if (peak <= memory) return;
    // Planning memory is slow beside the measure, so it waits until there is a chance of a fit.
    const double share = 1.1 * static_cast<double>(memory) / static_cast<double>(peak);
    const double goal = typical_bytes() * std::max(share, 1.0 / 16);
    do {
      host().check_interrupt();
      if (!shrink_once(most_work)) return;
    } while (typical_bytes() > goal);
  }
}

}  // namespace plait::tiled
