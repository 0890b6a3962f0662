#include "distributed/spatial/segments.h"

#include <algorithm>
#include <utility>

namespace plait::distributed {

Segments::Segments(const Layout& whole, const Tiling& tiling) : tiling_(tiling.unmerged()) {
  const Dims strides = whole.viewed_as(tiling_.shape).value_or(whole).strides;
  SmallVector<const Cut*, 4> cuts;
  for (const Cut& cut : tiling_.cuts) cuts.push_back(&cut);
  std::ranges::sort(cuts, {}, [&](const Cut* cut) { return strides[cut->dim]; });
  int64_t stride = 1;
  int64_t tile_stride = 1;
  const auto add = [&](int64_t size, const Cut* cut) {
    const Range own =
        cut != nullptr ? tiling_.part_at(*cut, tiling_.grid->coordinates) : Range{0, size};
    if (size > 1) all_.push_back({stride, size, cut, tile_stride, own.begin});
    stride *= size;
    tile_stride *= std::max<int64_t>(own.size(), 1);
  };
  for (const Cut* cut : cuts) {
    add(strides[cut->dim] / stride, nullptr);
    add(tiling_.shape[cut->dim], cut);
  }
  add(whole.numel() / stride, nullptr);
}

Dims Segments::owner_of(int64_t address) const {
  Dims place = tiling_.grid->coordinates;
  for (const Segment& segment : all_) {
    if (segment.cut == nullptr) continue;
    const std::vector<Range>& parts = segment.cut->parts;
    const auto part = std::ranges::upper_bound(parts, segment.digit_of(address), {}, &Range::end);
    place = tiling_.grid->place_of(part - parts.begin(), segment.cut->axes, std::move(place));
  }
  return place;
}

int64_t Segments::offset_in_tile(int64_t address) const {
  int64_t offset = 0;
  for (const Segment& segment : all_) {
    offset += (segment.digit_of(address) - segment.first_in_tile) * segment.tile_stride;
  }
  return offset;
}

int64_t Segments::stride_in_tile(int64_t step) const {
  const auto* found =
      std::ranges::find_if(all_, [&](const Segment& segment) { return segment.takes(step); });
  return found == all_.end() ? 0 : step / found->stride * found->tile_stride;
}

}  // namespace plait::distributed
