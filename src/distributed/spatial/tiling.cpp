#include "distributed/spatial/tiling.h"

#include <algorithm>
#include <utility>

#include "core/check.h"
#include "plait/ops/creation.h"
#include "plait/ops/pointwise.h"

namespace plait {
namespace distributed {
namespace {

int64_t digits_of(const Cut& cut, const Dims& shape) {
  return (cut.period != 0 ? cut.period : shape[cut.dim]) / cut.step;
}

/// Cuts the dimensions evenly whose axes change.
Tiling recut(const Tiling& tiling, const Spread& spread) {
  Tiling result{tiling.grid, tiling.shape};
  for (const Cut& cut : tiling.cuts) {
    if (spread[cut.dim] == tiling.axes_of(cut.dim)) result.add(cut);
  }
  for (Cut& cut : Tiling::even(tiling.grid, tiling.shape, spread).cuts) {
    if (result.cut_of(cut.dim) == nullptr) result.add(std::move(cut));
  }
  return result;
}

}  // namespace

int64_t Grid::count(Axes axes) const {
  int64_t ranks = 1;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if ((axes >> axis & 1U) != 0) ranks *= shape[axis];
  }
  return ranks;
}

int Grid::rank_at(const Dims& place, Axes axes) const {
  int64_t rank = 0;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if ((axes >> axis & 1U) != 0) rank = rank * shape[axis] + place[axis];
  }
  return static_cast<int>(rank);
}

Dims Grid::place_of(int64_t rank, Axes axes, Dims place) const {
  for (size_t axis = shape.size(); axis-- > 0;) {
    if ((axes >> axis & 1U) == 0) continue;
    place[axis] = rank % shape[axis];
    rank /= shape[axis];
  }
  return place;
}

Cut Cut::even(int64_t dim, Axes axes, int64_t size, int64_t count) {
  // size * i / count, without a product that could overflow.
  const auto bound = [&](int64_t i) { return size / count * i + size % count * i / count; };
  Cut cut{dim, axes, {}};
  for (int64_t i = 0; i < count; ++i) cut.parts.push_back({bound(i), bound(i + 1)});
  return cut;
}

Tensor own_positions(const Tiling& tiling, int64_t dim, Device device) {
  Tiling line{tiling.grid, {tiling.shape[dim]}};
  for (Cut cut : tiling.cuts) {
    if (std::exchange(cut.dim, 0) == dim) line.cuts.push_back(std::move(cut));
  }
  const Tiling digits = line.unmerged();
  const Box box = digits.own_box();
  Tensor positions;
  for (size_t d = 0; d < box.size(); ++d) {
    const Tensor digit = arange(box[d].begin, box[d].begin + box[d].size(), 1, {.device = device});
    positions = d == 0 ? digit : (positions.unsqueeze(1) * digits.shape[d] + digit).flatten();
  }
  Dims shape = Dims::filled(tiling.shape.size(), 1);
  shape[dim] = positions.numel();
  return positions.view(shape);
}

}  // namespace distributed

using distributed::Axes;
using distributed::Cut;
using distributed::Spread;

Tiling Tiling::even(std::shared_ptr<const distributed::Grid> grid, const Dims& shape,
                    const Spread& spread) {
  Tiling tiling{std::move(grid), shape};
  for (int64_t dim = 0; dim < shape.rank(); ++dim) {
    tiling.add(Cut::even(dim, spread[dim], shape[dim], tiling.grid->count(spread[dim])));
  }
  return tiling;
}

const Cut* Tiling::cut_of(int64_t dim) const {
  const auto found = std::ranges::find(cuts, dim, &Cut::dim);
  return found == cuts.end() ? nullptr : &*found;
}

Axes Tiling::axes() const {
  Axes all = 0;
  for (const Cut& cut : cuts) all |= cut.axes;
  return all;
}

Axes Tiling::axes_of(int64_t dim) const {
  Axes all = 0;
  for (const Cut& cut : cuts) all |= cut.dim == dim ? cut.axes : 0;
  return all;
}

Dims Tiling::shape_at(const Dims& coordinates) const {
  Dims tile = shape;
  for (const Cut& cut : cuts) {
    const int64_t others = cut.is_plain() ? 1 : tile[cut.dim] / distributed::digits_of(cut, shape);
    tile[cut.dim] = others * part_at(cut, coordinates).size();
  }
  return tile;
}

bool Tiling::has_boxes() const { return std::ranges::all_of(cuts, &Cut::is_plain); }

distributed::Box Tiling::box_at(const Dims& coordinates) const {
  PLAIT_CHECK(has_boxes(), "expected tiles that are boxes, in a tensor of shape {}", shape);
  distributed::Box box = distributed::whole_box(shape);
  for (const Cut& cut : cuts) box[cut.dim] = part_at(cut, coordinates);
  return box;
}

Tiling Tiling::unmerged() const {
  Tiling fine{grid, {}, cuts};
  for (int64_t dim = 0; dim < shape.rank(); ++dim) {
    SmallVector<size_t, 4> own;
    for (size_t i = 0; i < cuts.size(); ++i) {
      if (cuts[i].dim == dim) own.push_back(i);
    }
    std::ranges::sort(own, {}, [&](size_t i) { return -cuts[i].step; });
    int64_t rest = shape[dim];
    for (const size_t i : own) {
      const Cut& cut = cuts[i];
      if (cut.period != 0 && rest > cut.period) fine.shape.push_back(rest / cut.period);
      fine.cuts[i] = {fine.shape.rank(), cut.axes, cut.parts};
      fine.shape.push_back(distributed::digits_of(cut, shape));
      rest = cut.step;
    }
    if (own.empty() || rest > 1) fine.shape.push_back(rest);
  }
  return fine;
}

Tiling Tiling::boxed(DimSet dims) const {
  Tiling result{grid, shape};
  for (const Cut& cut : cuts) {
    if (cut.is_plain() || !dims.contains(cut.dim)) {
      result.add(cut);
    } else if (result.cut_of(cut.dim) == nullptr) {
      const Axes all = axes_of(cut.dim);
      result.add(Cut::even(cut.dim, all, shape[cut.dim], grid->count(all)));
    }
  }
  return result;
}

std::optional<Tiling> Tiling::keeping_whole(DimSet dims) const {
  Tiling kept = *this;
  if (std::erase_if(kept.cuts, [&](const Cut& cut) { return dims.contains(cut.dim); }) == 0) {
    return kept;
  }
  kept = kept.spread_over(axes(), dims);
  return kept.axes() == axes() ? std::optional(std::move(kept)) : std::nullopt;
}

Tiling Tiling::spread_over(Axes more, DimSet whole) const {
  Spread spread;
  for (int64_t dim = 0; dim < shape.rank(); ++dim) spread.push_back(axes_of(dim));
  const auto room = [&](int64_t dim) {
    return static_cast<double>(shape[dim]) / static_cast<double>(grid->count(spread[dim]));
  };
  for (Axes axis = 1; axis <= more; axis <<= 1U) {
    if ((axis & more & ~axes()) == 0) continue;
    int64_t best = -1;
    for (int64_t dim = 0; dim < shape.rank(); ++dim) {
      if (shape[dim] > 1 && !whole.contains(dim) && (best < 0 || room(dim) > room(best)))
        best = dim;
    }
    if (best >= 0) spread[best] |= axis;
  }
  return distributed::recut(*this, spread);
}

void Tiling::add(Cut cut) {
  if (shape[cut.dim] < 2 || shape.product() == 0 || cut.parts.size() < 2) return;
  const auto place = std::ranges::upper_bound(cuts, cut.axes, {}, &Cut::axes);
  cuts.insert(place, std::move(cut));
}

Tiling Tiling::resized(const Dims& result) const {
  Tiling other{grid, result};
  for (const Cut& cut : cuts) {
    const int64_t size = result[cut.dim];
    other.add(size == shape[cut.dim] ? cut
                                     : Cut::even(cut.dim, cut.axes, size, std::ssize(cut.parts)));
  }
  return other;
}

}  // namespace plait
