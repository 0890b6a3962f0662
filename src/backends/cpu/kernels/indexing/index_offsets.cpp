#include "backends/cpu/kernels/indexing/index_offsets.h"

#include <algorithm>
#include <atomic>
#include <span>

#include "backends/cpu/runtime/threads.h"

namespace plait::cpu {
namespace {

/// One dimension of the table.
struct Axis {
  int64_t lowest_index;
  int64_t size;
  int64_t stride;
};

/// Returns whether all indices are in bounds. The arithmetic is unsigned, as others may overflow.
template <bool kAdds>
bool fold(Axis axis, const int64_t* indices, int64_t count, uint64_t* offsets) {
  const auto size = static_cast<uint64_t>(axis.size);
  const uint64_t wrap = axis.lowest_index < 0 ? size : 0;
  uint64_t largest = 0;
  for (int64_t i = 0; i < count; ++i) {
    const int64_t index = indices[i];
    const uint64_t position = static_cast<uint64_t>(index) + (wrap & (index >> 63));
    largest = std::max(largest, position);
    offsets[i] = (kAdds ? offsets[i] : 0) + position * axis.stride;
  }
  return largest < size;
}

bool are_all_below(int64_t size, const int64_t* indices, int64_t count) {
  std::atomic<bool> are_below = true;
  parallel_for(count, kGrainElements, [&](int64_t begin, int64_t end) {
    // Unlike a comparison, this runs in the vectors of every processor.
    uint64_t signs = 0;
#pragma GCC unroll 4
    for (const uint64_t index : std::span(indices + begin, indices + end)) {
      signs |= index | (size - 1 - index);
    }
    if (signs >> 63 != 0) are_below = false;
  });
  return are_below;
}

}  // namespace

IndexOffsets::IndexOffsets(const IndexMap& map, const Layout& table, ViewSpan indices) {
  const Dims shape = map.varying_shape(indices);
  const int64_t count = shape.product();
  offsets_ = Scratch(count * itemsize(DType::Int64));
  for (size_t i = 0; i < indices.size(); ++i) {
    const int64_t dim = map.indexed[i];
    const Axis axis{map.rules.wraps ? -table.shape[dim] : 0, table.shape[dim], table.strides[dim]};
    const StagedInput index(map.spread_over(shape, indices[i]), DType::Int64);
    std::atomic<bool> in_bounds = true;
    parallel_for(count, kGrainElements, [&](int64_t begin, int64_t end) {
      const auto run = i == 0 ? fold<false> : fold<true>;
      if (!run(axis, index.data<int64_t>() + begin, end - begin,
               offsets_.data<uint64_t>() + begin)) {
        in_bounds = false;
      }
    });
    if (!in_bounds)
      map.fail_first(dim, axis.size, {index.data<int64_t>(), static_cast<size_t>(count)});
  }
}

LeanOffsets::LeanOffsets(const IndexMap& map, const Layout& table, ViewSpan indices)
    : layout_(Layout::contiguous(map.varying_shape(indices))) {
  if (indices.size() == 1 && indices[0].dtype == DType::Int64) {
    const TensorView index = map.spread_over(layout_.shape, indices[0]);
    const int64_t dim = map.indexed[0];
    if (index.is_contiguous() &&
        are_all_below(table.shape[dim], index.data<int64_t>(), index.numel())) {
      data_ = index.data<int64_t>();
      scale_ = {static_cast<uint64_t>(table.shape[dim] - 1), table.strides[dim]};
      return;
    }
  }
  data_ = copy_.emplace(map, table, indices).data();
}

IndexOffsets checked_rows(IndexRules rules, const TensorView& index, int64_t rows) {
  // An expanded index would give one offset for all of its elements.
  const StagedInput dense(index, DType::Int64);
  return {{.rules = rules, .shape = index.shape, .follows = {IndexMap::kNone}, .indexed = {0}},
          Layout::contiguous({rows}),
          {&dense.view(), 1}};
}

}  // namespace plait::cpu
