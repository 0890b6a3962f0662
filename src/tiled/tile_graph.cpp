#include "tiled/tile_graph.h"

#include <algorithm>

#include "core/blocked.h"
#include "tiled/parts.h"

namespace plait::tiled {
namespace {

bool touch(const Box& a, const Box& b) {
  return std::ranges::all_of(overlap(a, b), [](Range both) { return both.begin <= both.end; });
}

}  // namespace

void Region::add(Box box) {
  while (true) {
    const auto met = std::ranges::find_if(boxes_, [&](const Box& old) { return touch(old, box); });
    if (met == boxes_.end()) break;
    for (size_t d = 0; d < box.size(); ++d) {
      box[d] = {std::min(box[d].begin, (*met)[d].begin), std::max(box[d].end, (*met)[d].end)};
    }
    boxes_.erase(met);
  }
  boxes_.push_back(std::move(box));
}

TileGraph::TileGraph(const Whole& whole, std::vector<Wish> wishes)
    : whole_(whole), uses_(whole.ir.buffers.size()) {
  for (const Wish& wish : wishes) {
    if (!outputs_of(wish.node).empty()) results_.push_back(outputs_of(wish.node)[0]);
  }
  std::ranges::stable_sort(wishes, {}, &Wish::position);
  for (size_t position = wishes.empty() ? 0 : wishes.back().position;; --position) {
    for (; !wishes.empty() && wishes.back().position == position; wishes.pop_back()) {
      add(std::move(wishes.back().node));
    }
    if (position == 0) break;
    add_parts_of(whole.ir.nodes[position - 1]);
  }
}

void TileGraph::add(Node part) {
  const auto note = [&](const Ref& ref, bool is_read) {
    if (whole_.is_resident(ref.buffer) || ref.layout.numel() == 0) return;
    Use& use = uses_[ref.buffer];
    const Box box = whole_.homes[ref.buffer].axes.box_around(ref.layout);
    use.dtype = ref.dtype;
    use.held.add(box);
    if (is_read) use.needed.add(box);
  };
  each_write(part, [&](const Ref& ref) { note(ref, false); });
  each_read(part, [&](const Ref& ref) { note(ref, true); });
  parts_.push_back(std::move(part));
}

void TileGraph::add_parts_of(const Node& node) {
  // Boxes that met would have a node that works in place change some elements twice.
  Region wanted;
  const Dims& shape = outputs_of(node)[0].layout.shape;
  each_write(node, [&](const Ref& ref) {
    if (ref.layout.numel() == 0) return;
    Region& needed = uses_[ref.buffer].needed;
    for (const Box& box : needed.boxes()) {
      const Box indices = whole_.homes[ref.buffer].axes.indices_in(ref.layout, box);
      if (is_empty(indices)) continue;
      const DimSet free = free_dims(node);
      Box part = distributed::whole_box(shape);
      for (int64_t d = 0; d < shape.rank(); ++d) {
        if (free.contains(d)) part[d] = indices[d];
      }
      wanted.add(std::move(part));
    }
    if (bytes_of(ref) == whole_.ir.buffers[ref.buffer].bytes) needed.clear();
  });
  for (const Box& box : wanted.boxes()) {
    for (Node& part : parts_for(node, box)) add(std::move(part));
  }
}

double TileGraph::bytes() const {
  double total = 0;
  for (const Use& use : uses_) {
    for (const Box& box : use.held.boxes()) {
      total += static_cast<double>(shape_of(box).product() * itemsize(use.dtype));
    }
  }
  return total;
}

std::vector<Box> TileGraph::boxes_read(BufferId argument) const {
  const Whole::Home& home = whole_.homes[argument];
  std::vector<Box> boxes = uses_[argument].held.boxes();
  for (Box& box : boxes) box = home.axes.indices_in(home.input.layout, box);
  return boxes;
}

Buffer TileGraph::buffer_for(BufferId id, const Box& box) const {
  const Buffer& all = whole_.ir.buffers[id];
  const Axes& axes = whole_.homes[id].axes;
  Buffer buffer = all;
  buffer.shape = shape_of(box);
  buffer.dtype = uses_[id].dtype;
  buffer.bytes = buffer.shape.product() * itemsize(buffer.dtype);
  buffer.format.reset();
  if (!all.is_packed) return buffer;
  const ImageShape image = ImageShape::of(all.shape);
  const int64_t sample = image.channels * image.positions;
  buffer.is_packed = axes.has_blocks_of(sample) && axes.has_blocks_of(image.positions);
  if (buffer.is_packed) {
    const int64_t samples = axes.blocks_in(box, sample);
    const int64_t planes = axes.blocks_in(box, image.positions);
    buffer.shape = {samples, planes / samples, buffer.shape.product() / planes};
  }
  return buffer;
}

TileGraph::Linked TileGraph::link() const {
  Linked linked;
  graph::Ir& ir = linked.ir;
  // Where each buffer's parts start among the new ones.
  std::vector<BufferId> firsts(uses_.size(), graph::kNone);
  const auto add_buffers = [&](BufferId id) {
    const Whole::Home& home = whole_.homes[id];
    firsts[id] = static_cast<BufferId>(ir.buffers.size());
    if (whole_.is_resident(id)) {
      ir.add(whole_.ir.buffers[id]);
      if (!home.input.defined()) return;
      ir.inputs.push_back({firsts[id], home.input.dtype, home.input.layout});
      linked.inputs.push_back({id});
      return;
    }
    for (const Box& box : uses_[id].held.boxes()) ir.add(buffer_for(id, box));
    if (!home.argument) return;
    BufferId next = firsts[id];
    for (const Box& box : boxes_read(id)) {
      ir.inputs.push_back({next++, home.input.dtype, Layout::contiguous(shape_of(box))});
      linked.inputs.push_back({id, true, box});
    }
  };
  const auto move = [&](Ref& ref) {
    const BufferId id = ref.buffer;
    if (ref.layout.numel() == 0) {
      ref = {ir.add({.device = whole_.device_of(ref), .starts_undefined = true}), ref.dtype,
             Layout::contiguous(ref.layout.shape)};
      return;
    }
    if (firsts[id] == graph::kNone) add_buffers(id);
    ref.buffer = firsts[id];
    if (whole_.is_resident(id)) return;
    const Axes& axes = whole_.homes[id].axes;
    const std::vector<Box>& boxes = uses_[id].held.boxes();
    const Box around = axes.box_around(ref.layout);
    const auto box = std::ranges::find_if(
        boxes, [&](const Box& held) { return !is_empty(overlap(held, around)); });
    ref.buffer += static_cast<BufferId>(box - boxes.begin());
    ref.layout = axes.within(ref.layout, *box);
  };
  ir.nodes.assign(parts_.rbegin(), parts_.rend());
  for (Node& node : ir.nodes) each_ref(node, move);
  ir.results = results_;
  std::ranges::for_each(ir.results, move);
  return linked;
}

}  // namespace plait::tiled
