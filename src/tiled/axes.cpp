#include "tiled/axes.h"

#include <algorithm>

namespace plait::tiled {
namespace {

/// Whether each dimension either stays within a block, or goes from block to block.
bool respects_blocks(const Layout& view, int64_t block) {
  int64_t last = view.offset % block;
  for (int64_t d = 0; d < view.rank(); ++d) {
    const int64_t stride = view.strides[d];
    if (view.shape[d] == 1 || stride % block == 0) continue;
    last += stride * (view.shape[d] - 1);
  }
  return last < block || view.numel() == 0;
}

}  // namespace

Axes::Axes(int64_t elements, Dims strides, std::span<const Layout> views)
    : elements_(elements), strides_(1) {
  std::ranges::sort(strides);
  for (const int64_t block : strides) {
    if (block > strides_.back() && block < elements && block % strides_.back() == 0 &&
        elements % block == 0 && std::ranges::all_of(views, [&](const Layout& view) {
          return respects_blocks(view, block);
        })) {
      strides_.push_back(block);
    }
  }
  std::ranges::reverse(strides_);
}

bool Axes::has_blocks_of(int64_t elements) const {
  return elements == elements_ || std::ranges::count(strides_, elements) > 0;
}

int64_t Axes::blocks_in(const Box& box, int64_t elements) const {
  int64_t count = 1;
  for (size_t a = 0; a < strides_.size() && strides_[a] >= elements; ++a) count *= box[a].size();
  return count;
}

size_t Axes::axis_of(int64_t stride) const {
  size_t axis = 0;
  while (strides_[axis] > std::max<int64_t>(stride, 1)) ++axis;
  return axis;
}

Box Axes::box_around(const Layout& view) const {
  Box box;
  int64_t rest = view.offset;
  for (const int64_t stride : strides_) {
    box.push_back({rest / stride, rest / stride + 1});
    rest %= stride;
  }
  for (int64_t d = 0; d < view.rank(); ++d) {
    const size_t axis = axis_of(view.strides[d]);
    box[axis].end += view.strides[d] / strides_[axis] * (view.shape[d] - 1);
  }
  return box;
}

Box Axes::indices_in(const Layout& view, const Box& box) const {
  const Box around = box_around(view);
  if (is_empty(overlap(around, box))) return {Range()};
  Box indices = distributed::whole_box(view.shape);
  for (int64_t d = 0; d < view.rank(); ++d) {
    if (view.shape[d] == 1 || view.strides[d] == 0) continue;
    const size_t axis = axis_of(view.strides[d]);
    const int64_t step = view.strides[d] / strides_[axis];
    const Range wanted = box[axis].shifted(-around[axis].begin);
    // How far the other dimensions on this axis reach.
    const int64_t others = around[axis].size() - 1 - step * (view.shape[d] - 1);
    indices[d] =
        indices[d] & Range{ceil_div(wanted.begin - others, step), ceil_div(wanted.end, step)};
  }
  return indices;
}

Layout Axes::within(const Layout& view, const Box& box) const {
  const Dims strides = Layout::contiguous(shape_of(box)).strides;
  const Box around = box_around(view);
  Layout local{view.shape, {}};
  for (size_t a = 0; a < box.size(); ++a) {
    local.offset += (around[a].begin - box[a].begin) * strides[a];
  }
  for (const int64_t stride : view.strides) {
    const size_t axis = axis_of(stride);
    local.strides.push_back(stride / strides_[axis] * strides[axis]);
  }
  return local;
}

Box middle_of(const Dims& shape, DimSet dims) {
  Box box = distributed::whole_box(shape);
  for (int64_t d = 0; d < shape.rank(); ++d) {
    if (dims.contains(d) && shape[d] > 0) box[d] = {shape[d] / 2, shape[d] / 2 + 1};
  }
  return box;
}

Layout narrowed(Layout view, const Box& indices) {
  for (int64_t d = 0; d < view.rank(); ++d) {
    view = view.narrowed(d, indices[d].begin, indices[d].size());
  }
  return view;
}

Layout split(Layout view, int64_t dim, int64_t inner) {
  if (view.shape[dim] == 1) inner = 1;
  const int64_t stride = view.strides[dim];
  view.shape[dim] /= inner;
  view.strides[dim] *= inner;
  view.shape.insert(view.shape.begin() + dim + 1, inner);
  view.strides.insert(view.strides.begin() + dim + 1, stride);
  return view;
}

}  // namespace plait::tiled
