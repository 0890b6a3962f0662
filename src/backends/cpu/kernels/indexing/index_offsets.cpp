#include "backends/cpu/kernels/indexing/index_offsets.h"

#include <algorithm>
#include <atomic>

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

}  // namespace

IndexOffsets::IndexOffsets(const IndexMap& map, const Layout& table, ViewSpan indices)
    : layout_(Layout::contiguous(map.varying_shape(indices))) {
  const int64_t count = layout_.numel();
  offsets_ = Scratch(count * itemsize(DType::Int64));
  for (size_t i = 0; i < indices.size(); ++i) {
    const int64_t dim = map.indexed[i];
    const Axis axis{map.rules.wraps ? -table.shape[dim] : 0, table.shape[dim], table.strides[dim]};
    const StagedInput index(map.spread_over(layout_.shape, indices[i]), DType::Int64);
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

IndexOffsets checked_rows(IndexRules rules, const TensorView& index, int64_t rows) {
  // An expanded index would give one offset for all of its elements.
  const StagedInput dense(index, DType::Int64);
  return {{.rules = rules, .shape = index.shape, .follows = {IndexMap::kNone}, .indexed = {0}},
          Layout::contiguous({rows}),
          {&dense.view(), 1}};
}

}  // namespace plait::cpu
