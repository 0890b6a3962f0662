#pragma once

#include <memory>
#include <span>
#include <vector>

#include "graph/executable.h"
#include "tiled/schedule.h"

namespace plait::tiled {

/// What one tile runs.
struct Tile {
  /// For each of the graph's results: the target, and the box of that.
  std::vector<std::pair<size_t, Box>> results;
  std::vector<TileGraph::Input> inputs;
  std::unique_ptr<const graph::Executable> graph;

  /// With the copies that reading and writing make, and one that a kernel may.
  int64_t peak_bytes() const;
};

/// The tiles of one pass. The whole graph and the targets must outlive it.
class Grid {
 public:
  /// A single tile.
  Grid(const Whole& whole, std::span<const Target> targets);

  /// Makes the tiles smaller until they fit, or until that would only multiply the work.
  void shrink_to(int64_t memory);
  int64_t tile_count() const;
  Tile tile(int64_t index) const;
  /// One that needs about the most memory.
  Tile largest_tile() const;
  /// The measure of TileGraph, for a tile in the middle.
  double typical_bytes() const;

 private:
  /// Dimensions of the targets that are cut together, because they follow the same one of an input.
  struct Axis {
    /// The largest size among them, and that of a tile there.
    int64_t extent = 1;
    int64_t step = 1;
    /// For each target, or kNone.
    Dims dims;
    std::optional<std::pair<BufferId, size_t>> followed;

    int64_t count() const { return ceil_div(extent, step); }
    Range part(int64_t index) const { return {index * step, std::min(extent, (index + 1) * step)}; }
  };

  std::optional<std::pair<BufferId, size_t>> followed_by(const Target& target, int64_t dim) const;
  /// `place` has a range for each axis. A target without some axis is computed where that starts.
  std::vector<std::pair<size_t, Box>> boxes_at(const Box& place, bool with_all = false) const;
  TileGraph graph_for(const std::vector<std::pair<size_t, Box>>& boxes) const;
  Tile tile_at(const Box& place) const;
  Box middle_place() const;
  /// The measure of TileGraph, summed over the targets and the tiles in which each takes part.
  double work_of_targets() const;
  bool shrink_once(double most_work);

  const Whole& whole_;
  std::span<const Target> targets_;
  std::vector<Axis> axes_;
};

}  // namespace plait::tiled
