#include "backends/cpu/programs/loop_nest.h"

#include <algorithm>
#include <utility>

#include "backends/cpu/programs/tile_loops.h"

namespace plait::cpu {
namespace {

/// The first operand that moves along both loops decides. Reading sets a reduction's pace, so its
/// output has no say.
bool is_faster(const Loop& a, const Loop& b, size_t first_operand) {
  for (size_t i = first_operand; i < a.strides.size(); ++i) {
    if (a.strides[i] != 0 && b.strides[i] != 0 && a.strides[i] != b.strides[i]) {
      return a.strides[i] < b.strides[i];
    }
  }
  return false;
}

bool continues(const Loop& inner, const Loop& outer) {
  return std::equal(inner.strides.begin(), inner.strides.end(), outer.strides.begin(),
                    [&](int64_t step, int64_t leap) { return leap == step * inner.size; });
}

}  // namespace

int64_t byte_stride(const TensorView* view, const Dims& shape, int64_t dim) {
  if (view == nullptr) return 0;
  const int64_t own = dim - (shape.rank() - view->rank());
  return own < 0 || view->shape[own] == 1 ? 0 : view->strides[own] * itemsize(view->dtype);
}

Loops plan_loops(const ProgramCall& call) {
  const size_t first_operand = call.reducer == Reducer::None ? 0 : 1;
  Loops loops;
  for (int64_t d = call.shape.rank(); d-- > 0;) {
    if (call.shape[d] == 1) continue;
    Loop& loop = loops.emplace_back();
    loop.size = call.shape[d];
    for (const TensorView& output : call.outputs)
      loop.strides.push_back(byte_stride(&output, call.shape, d));
    for (const ProgramInput& input : call.inputs)
      loop.strides.push_back(byte_stride(input.tensor, call.shape, d));
    for (size_t i = loops.size() - 1; i > 0 && is_faster(loops[i], loops[i - 1], first_operand);
         --i) {
      std::swap(loops[i], loops[i - 1]);
    }
  }
  for (size_t i = 1; i < loops.size();) {
    if (continues(loops[i - 1], loops[i])) {
      loops[i - 1].size *= loops[i].size;
      loops.erase(loops.begin() + i);
    } else {
      ++i;
    }
  }
  while (loops.size() < 2)
    loops.emplace_back().strides.resize(call.outputs.size() + call.inputs.size());
  return loops;
}

void make_rows(Loops& loops, size_t index) {
  std::rotate(loops.begin() + 1, loops.begin() + index, loops.begin() + index + 1);
}

void choose_tiles(Loops& loops, int64_t capacity, int64_t most_columns) {
  loops[0].tile = std::min({loops[0].size, capacity, most_columns});
  if (loops[1].size == 1) return;
  // Whole vectors can be read and written where they lie.
  constexpr int64_t kLanes = kVectorBytes / 4;
  const int64_t rows = capacity / loops[0].tile;
  loops[1].tile = std::min(loops[1].size, rows > kLanes ? rows / kLanes * kLanes : rows);
}

TileCursor::TileCursor(const ProgramCall& call, const Loops& loops)
    : loops_(loops), position_(Dims::filled(loops.size(), 0)) {
  const auto add = [&](const TensorView* view) {
    const size_t i = blocks_.size();
    blocks_.push_back(view == nullptr ? Block()
                                      : Block{view->bytes(), loops[1].strides[i],
                                              loops[0].strides[i], view->dtype});
    // A single column has no stride of its own, and is as dense as any.
    if (loops[0].size == 1) blocks_[i].column_stride = itemsize(blocks_[i].dtype);
  };
  for (const TensorView& output : call.outputs) add(&output);
  for (const ProgramInput& input : call.inputs) add(input.tensor);
}

int64_t count_tiles(const Loops& loops, const Dims& which) {
  int64_t tiles = 1;
  for (const int64_t loop : which) tiles *= loops[loop].tiles();
  return tiles;
}

void TileCursor::seek(const Dims& which, int64_t tile) {
  for (const int64_t loop : which) {
    const int64_t tiles = tile == 0 ? 1 : loops_[loop].tiles();
    move(loop, tile == 0 ? 0 : tile % tiles * loops_[loop].tile);
    tile /= tiles;
  }
}

void TileCursor::advance(const Dims& which) {
  for (const int64_t loop : which) {
    const int64_t next = position_[loop] + loops_[loop].tile;
    const bool wraps = next >= loops_[loop].size;
    move(loop, wraps ? 0 : next);
    if (!wraps) return;
  }
}

void TileCursor::move(size_t loop, int64_t position) {
  const int64_t distance = position - std::exchange(position_[loop], position);
  if (distance == 0) return;
  for (size_t i = 0; i < blocks_.size(); ++i) blocks_[i].data += distance * loops_[loop].strides[i];
}

}  // namespace plait::cpu
