#include "distributed/spatial/translation.h"

#include <algorithm>
#include <utility>

namespace plait::distributed {
namespace {

/// What a dimension of a view has of one segment. One that merges several has a strand in each.
struct Strand {
  int64_t dim;
  int64_t size;
  /// In digits of the segment.
  int64_t step;
  /// The product of the sizes of its dimension's faster strands.
  int64_t faster;
  /// Whether its dimension goes on in the next segment.
  bool goes_on;
};

using Strands = SmallVector<Strand, 4>;

class Translator {
 public:
  Translator(const Layout& view, const Segments& array)
      : array_(array),
        rest_(view),
        uncut_(Dims::filled(view.shape.size(), 1)),
        result_{{array.tiling().grid, view.shape},
                {view.shape, view.strides, 0},
                0,
                array.tiling().grid->coordinates} {}

  std::optional<Translation> run() && {
    for (const Segment& segment : array_) {
      if (!follow(segment)) return std::nullopt;
    }
    result_.local.shape = result_.tiling.own_shape();
    if (result_.local.numel() == 0) result_.local.offset = 0;
    return std::move(result_);
  }

 private:
  /// Takes them out of `rest_`. The one with the longest step comes last.
  std::optional<Strands> strands_in(const Segment& segment) {
    Strands strands;
    for (int64_t dim = 0; dim < rest_.rank(); ++dim) {
      int64_t& size = rest_.shape[dim];
      int64_t& stride = rest_.strides[dim];
      if (size == 1 || !segment.takes(stride)) continue;
      const bool goes_on = (size - 1) * stride >= segment.end();
      const int64_t length = goes_on ? segment.end() / stride : size;
      if (stride % segment.stride != 0 ||
          (goes_on && (segment.end() % stride != 0 || size % length != 0))) {
        return std::nullopt;
      }
      const int64_t faster = result_.tiling.shape[dim] / size;
      if (faster == 1) result_.local.strides[dim] = array_.stride_in_tile(stride);
      strands.push_back({dim, length, stride / segment.stride, faster, goes_on});
      size /= length;
      stride = segment.end();
    }
    std::ranges::sort(strands, {}, &Strand::step);
    return strands;
  }

  bool follow(const Segment& segment) {
    const std::optional<Strands> strands = strands_in(segment);
    if (!strands) return false;
    int64_t start = segment.digit_of(rest_.offset);
    int64_t reach = 0;
    for (const Strand& strand : *strands) reach += (strand.size - 1) * strand.step;
    if (start + reach >= segment.size) return false;
    if (segment.cut != nullptr && strands->empty()) {
      const Axes axes = segment.cut->axes;
      const Grid& grid = *result_.tiling.grid;
      result_.picked |= axes;
      result_.owner =
          grid.place_of(grid.rank_at(array_.owner_of(rest_.offset), axes), axes, result_.owner);
    } else if (segment.cut != nullptr) {
      const Strand& leader = strands->back();
      const std::optional<int64_t> first =
          share_out(*segment.cut, leader, start, reach - (leader.size - 1) * leader.step);
      if (!first) return false;
      start += *first * leader.step;
    }
    result_.local.offset += (start - segment.first_in_tile) * segment.tile_stride;
    return true;
  }

  /// Index `i` of `leader` stands for the digits from `start + i * step` to `width` beyond, which
  /// one rank must have. Gives this rank's first index.
  std::optional<int64_t> share_out(const Cut& cut, const Strand& leader, int64_t start,
                                   int64_t width) {
    const auto index = [&](int64_t digit) {
      return std::clamp<int64_t>(ceil_div(digit - start, leader.step), 0, leader.size);
    };
    // Digits between two cuts count as part of the slower, so that equal tiles have equal cuts.
    const int64_t period = leader.faster * leader.size;
    const int64_t step = std::exchange(uncut_[leader.dim], period);
    const int64_t scale = leader.faster / step;
    Cut viewed{leader.dim, cut.axes, {}, step, leader.goes_on ? period : 0};
    for (const Range part : cut.parts) {
      const int64_t first = index(part.begin);
      const bool tears = first > 0 && start + (first - 1) * leader.step + width >= part.begin;
      if (tears || (leader.goes_on && part.begin % leader.step != 0)) return std::nullopt;
      viewed.parts.push_back({first * scale, index(part.end) * scale});
    }
    result_.tiling.add(std::move(viewed));
    return index(array_.tiling().part_at(cut, result_.tiling.grid->coordinates).begin);
  }

  const Segments& array_;
  /// What the segments so far have left of the view.
  Layout rest_;
  /// For each dimension, the step of its slowest digit that no cut has yet.
  Dims uncut_;
  Translation result_;
};

}  // namespace

std::optional<Translation> translate(const Layout& view, const Segments& array) {
  return Translator(view, array).run();
}

Tiling nearby_tiling(const Layout& view, const Segments& array) {
  Spread spread(view.shape.size(), 0);
  for (const Segment& segment : array) {
    if (segment.cut == nullptr) continue;
    // The slowest of the dimensions that give work to the most ranks, so windows stay whole.
    std::pair<int64_t, int64_t> best = {1, INT64_MAX};
    Axes* chosen = nullptr;
    for (int64_t dim = 0; dim < view.rank(); ++dim) {
      const int64_t step = view.strides[dim] % segment.end();
      const int64_t digits = (view.shape[dim] - 1) * step / segment.stride + 1;
      const std::pair merit(
          std::min<int64_t>({digits, view.shape[dim], std::ssize(segment.cut->parts)}), step);
      if (merit <= best) continue;
      best = merit;
      chosen = &spread[dim];
    }
    if (chosen != nullptr) *chosen |= segment.cut->axes;
  }
  return Tiling::even(array.tiling().grid, view.shape, spread);
}

}  // namespace plait::distributed
