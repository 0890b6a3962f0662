#include "distributed/spatial/reshuffle.h"

#include <algorithm>
#include <numeric>
#include <utility>
#include <vector>

#include "core/tensor_impl.h"
#include "distributed/spatial/exchange.h"
#include "plait/ops/creation.h"

namespace plait::distributed {
namespace {

/// Some elements, by their addresses in the array and in a tile of the view.
struct Block {
  Layout in_array;
  Layout in_view;

  Block narrowed(int64_t dim, int64_t start, int64_t length) const {
    return {in_array.narrowed(dim, start, length), in_view.narrowed(dim, start, length)};
  }

  /// With one dimension as two, of which the faster has this length.
  Block divided(int64_t dim, int64_t length) const {
    Block result = *this;
    for (Layout* layout : {&result.in_array, &result.in_view}) {
      layout->shape.insert(layout->shape.begin() + dim, layout->shape[dim] / length);
      layout->strides.insert(layout->strides.begin() + dim, layout->strides[dim] * length);
      layout->shape[dim + 1] = length;
    }
    return result;
  }
};

/// How far some dimensions of a block reach together, and the one with the longest step.
struct Reach {
  Reach(const Layout& layout, const auto& counts) {
    for (int64_t d = 0; d < layout.rank(); ++d) {
      if (layout.shape[d] == 1 || !counts(layout.strides[d])) continue;
      all += (layout.shape[d] - 1) * layout.strides[d];
      if (layout.strides[d] <= step) continue;
      dim = d;
      size = layout.shape[d];
      step = layout.strides[d];
    }
  }

  int64_t of_others() const { return all - (size - 1) * step; }

  int64_t all = 0;
  int64_t dim = 0;
  int64_t size = 1;
  int64_t step = 0;
};

/// Cuts a block into those that one rank has of the array, and that are strided in its tile too.
class Sieve {
 public:
  Sieve(const Segments& array, const Dims& owner) : array_(array), owner_(owner) {}

  std::vector<Block> run(const Block& block) && {
    if (block.in_array.numel() > 0) part_carries(block, array_.end() - 1);
    return std::move(kept_);
  }

 private:
  /// Into blocks in which the faster segments never carry over into this one.
  void part_carries(const Block& block, const Segment* segment) {
    const int64_t unit = segment->stride;
    const Reach reach(block.in_array, [&](int64_t step) { return step % unit != 0; });
    if (block.in_array.offset % unit + reach.all < unit) return clip(block, segment);
    const int64_t period = unit / std::gcd(unit, reach.step);
    int64_t next = 0;
    if (reach.size >= 2 * period) {
      next = reach.size - reach.size % period;
      part_carries(block.narrowed(reach.dim, 0, next).divided(reach.dim, period), segment);
    }
    while (next < reach.size) {
      const int64_t room =
          unit - (block.in_array.offset + next * reach.step) % unit - reach.of_others();
      const int64_t length = std::clamp<int64_t>(ceil_div(room, reach.step), 1, reach.size - next);
      part_carries(block.narrowed(reach.dim, next, length), segment);
      next += length;
    }
  }

  /// To the owner's part of this segment.
  void clip(const Block& block, const Segment* segment) {
    if (segment->cut == nullptr) return keep(block, segment);
    const Range part = array_.tiling().part_at(*segment->cut, owner_);
    const Range own{part.begin * segment->stride, part.end * segment->stride};
    const Reach reach(block.in_array, [&](int64_t step) { return segment->takes(step); });
    const int64_t first = block.in_array.offset % segment->end();
    const Range spanned{first, first + reach.all + 1};
    if ((own & spanned).empty()) return;
    if (own.contains(spanned)) return keep(block, segment);
    const auto index = [&](int64_t address) {
      return std::clamp<int64_t>(ceil_div(address - first, reach.step), 0, reach.size);
    };
    const Range inside{index(own.begin), index(own.end - reach.of_others())};
    for (int64_t i = index(own.begin - reach.of_others()); i < index(own.end);) {
      const int64_t length = i == inside.begin ? std::max<int64_t>(inside.size(), 1) : 1;
      clip(block.narrowed(reach.dim, i, length), segment);
      i += length;
    }
  }

  void keep(const Block& block, const Segment* segment) {
    if (segment == array_.begin()) return kept_.push_back(block);
    part_carries(block, segment - 1);
  }

  const Segments& array_;
  const Dims& owner_;
  std::vector<Block> kept_;
};

Tensor part_of(const Tensor& tile, Layout layout) {
  layout.offset += tile.impl().layout.offset;
  return alias(tile, std::move(layout));
}

/// The two sides of an exchange. Each lists the same parts for a pair of ranks, in the same order.
class Reshuffle {
 public:
  Reshuffle(const Segments& array, Tensor array_tile, const Layout& view, const Tiling& tiling,
            Tensor view_tile)
      : array_(array),
        array_tile_(std::move(array_tile)),
        view_tile_(std::move(view_tile)),
        tiling_(tiling.unmerged()),
        view_(view.viewed_as(tiling_.shape).value_or(view)) {}

  void run(std::string_view op, bool writes_array) const {
    const Grid& grid = *tiling_.grid;
    Exchange exchange("reshuffle",
                      fmt::format("{} of {}", op, describe(view_tile_.dtype(), view_.shape)), grid);
    const auto sources = writes_array ? &Reshuffle::view_parts : &Reshuffle::array_parts;
    const auto targets = writes_array ? &Reshuffle::array_parts : &Reshuffle::view_parts;
    const Axes axes = writes_array ? tiling_.axes() : array_.tiling().axes();
    for (int64_t rank = 0; rank < grid.count(axes); ++rank) {
      const Dims place = grid.place_of(rank, axes);
      if (place == grid.coordinates) continue;
      exchange.receive(place, (this->*targets)(place));
      exchange.send(place, (this->*sources)(place));
    }
    exchange.start();
    const std::vector<Tensor> from = (this->*sources)(grid.coordinates);
    const std::vector<Tensor> to = (this->*targets)(grid.coordinates);
    for (size_t i = 0; i < from.size(); ++i) to[i].copy_(from[i]);
    exchange.wait();
  }

 private:
  std::vector<Block> shared(const Dims& viewer, const Dims& owner) const {
    const Box box = tiling_.box_at(viewer);
    Block block{view_, Layout::contiguous(shape_of(box))};
    block.in_array.shape = block.in_view.shape;
    for (size_t d = 0; d < box.size(); ++d)
      block.in_array.offset += box[d].begin * view_.strides[d];
    return Sieve(array_, owner).run(block);
  }

  /// What this rank's tile of the view shares with another's tile of the array.
  std::vector<Tensor> view_parts(const Dims& owner) const {
    std::vector<Tensor> parts;
    for (Block& block : shared(tiling_.grid->coordinates, owner)) {
      parts.push_back(part_of(view_tile_, std::move(block.in_view)));
    }
    return parts;
  }

  /// And the reverse.
  std::vector<Tensor> array_parts(const Dims& viewer) const {
    std::vector<Tensor> parts;
    for (Block& block : shared(viewer, tiling_.grid->coordinates)) {
      Layout& layout = block.in_array;
      layout.offset = array_.offset_in_tile(layout.offset);
      for (int64_t& stride : layout.strides) stride = array_.stride_in_tile(stride);
      parts.push_back(part_of(array_tile_, std::move(layout)));
    }
    return parts;
  }

  const Segments& array_;
  Tensor array_tile_;
  Tensor view_tile_;
  Tiling tiling_;
  Layout view_;
};

}  // namespace

Tensor read_view(std::string_view op, const Segments& array, const Tensor& tile, const Layout& view,
                 const Tiling& wanted) {
  Tensor result = empty(wanted.own_shape(), tile.options());
  Reshuffle(array, tile, view, wanted, result).run(op, false);
  return result;
}

void write_view(std::string_view op, const Segments& array, const Tensor& tile, const Layout& view,
                const Tiles& values) {
  Reshuffle(array, tile, view, values.tiling, values.local.to(tile.dtype()).contiguous())
      .run(op, true);
}

}  // namespace plait::distributed
