#include "distributed/spatial/tiling.h"

#include <algorithm>
#include <utility>

namespace plait {

using distributed::Cut;

int distributed::Grid::rank_at(const Dims& place, Axes axes) const {
  int64_t rank = 0;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if ((axes >> axis & 1U) != 0) rank = rank * shape[axis] + place[axis];
  }
  return static_cast<int>(rank);
}

Cut Cut::even(int64_t dim, size_t axis, int64_t size, int64_t count) {
  // size * i / count, without a product that could overflow.
  const auto bound = [&](int64_t i) { return size / count * i + size % count * i / count; };
  Cut cut{dim, axis, {}};
  for (int64_t i = 0; i < count; ++i) cut.parts.push_back({bound(i), bound(i + 1)});
  return cut;
}

const Cut* Tiling::cut_of(int64_t dim) const {
  const auto found = std::ranges::find(cuts, dim, &Cut::dim);
  return found == cuts.end() ? nullptr : &*found;
}

distributed::Axes Tiling::axes() const {
  distributed::Axes all = 0;
  for (const Cut& cut : cuts) all |= 1U << cut.axis;
  return all;
}

distributed::Box Tiling::box_at(const Dims& coordinates) const {
  distributed::Box box = distributed::whole_box(shape);
  for (const Cut& cut : cuts) box[cut.dim] = cut.parts[coordinates[cut.axis]];
  return box;
}

void Tiling::add(Cut cut) {
  if (shape[cut.dim] < 2 || shape.product() == 0 || cut.parts.size() < 2) return;
  const auto place = std::ranges::upper_bound(cuts, cut.axis, {}, &Cut::axis);
  cuts.insert(place, std::move(cut));
}

Tiling Tiling::resized(const Dims& result) const {
  Tiling other{grid, result};
  for (const Cut& cut : cuts) {
    const int64_t size = result[cut.dim];
    other.add(size == shape[cut.dim] ? cut
                                     : Cut::even(cut.dim, cut.axis, size, grid->shape[cut.axis]));
  }
  return other;
}

}  // namespace plait
