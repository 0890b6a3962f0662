#include "graph/lazy/known_indices.h"

#include <span>

#include "core/tensor_impl.h"

namespace plait::graph {
namespace {

template <typename T>
bool are_within(const TensorView& view, int64_t lowest, int64_t end, int64_t ignored) {
  bool all = true;
  for (const int64_t index : std::span(view.data<T>(), view.extent())) {
    all &= (index >= lowest && index < end) || index == ignored;
  }
  return all;
}

IndexVerdict look_at(const Tensor& indices, const IndexBounds& bounds) {
  const auto& [input, lowest, end, ignored] = bounds;
  const TensorImpl& impl = indices.impl();
  Storage& storage = *impl.storage;
  const bool is_wide = impl.dtype == DType::Int64;
  if (storage.is_pending() || storage.is_packed() || !storage.device().is_cpu() ||
      impl.layout.extent() > impl.layout.numel() || !(is_wide || impl.dtype == DType::Int32)) {
    return IndexVerdict::Unknown;
  }
  const TensorView view(storage.buffer_for(Access::Read), impl.dtype, impl.layout);
  const auto check = is_wide ? are_within<int64_t> : are_within<int32_t>;
  return check(view, lowest, end, ignored.value_or(lowest)) && lowest < end ? IndexVerdict::Good
                                                                            : IndexVerdict::Bad;
}

}  // namespace

IndexVerdict look_at_indices(const Op& op, TensorSpan inputs) {
  const std::optional<IndexChecks> checks = op.index_checks(inputs);
  if (!checks) return IndexVerdict::Unknown;
  IndexVerdict worst = IndexVerdict::Good;
  for (const IndexBounds& bounds : *checks) {
    worst = std::max(worst, look_at(inputs[bounds.input], bounds));
  }
  return worst;
}

}  // namespace plait::graph
