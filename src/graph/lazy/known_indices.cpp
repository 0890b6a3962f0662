#include "graph/lazy/known_indices.h"

#include <algorithm>
#include <array>
#include <span>

#include "core/expression.h"
#include "core/host.h"
#include "core/sound_indices.h"
#include "core/tensor_impl.h"

namespace plait::graph {
namespace {

template <typename T>
bool are_within(const TensorView& view, int64_t lowest, int64_t end, int64_t ignored) {
  // Without branches, as segmentation has a target for each pixel.
  const auto above_lowest = [&](uint64_t index) { return index - static_cast<uint64_t>(lowest); };
  int strays = 0;
  for (const int64_t index : std::span(view.data<T>(), view.extent())) {
    strays |= int{above_lowest(index) >= above_lowest(end)} & int{index != ignored};
  }
  return strays == 0;
}

IndexVerdict look_at(const Tensor& indices, const IndexBounds& bounds) {
  const auto& [input, lowest, end, ignored] = bounds;
  const TensorImpl& impl = indices.impl();
  Storage& storage = *impl.storage;
  if (is_known_sound(indices, bounds)) return IndexVerdict::Good;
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

EarlyChecks::Range EarlyChecks::start(const Op& op, TensorSpan inputs) {
  static const Program& is_stray = *[] {
    const auto in = Expr::input;
    const Expr stray = in(0) != in(3) && (in(0) < in(1) || in(0) >= in(2));
    return new Program(to_program({&stray, 1}));
  }();
  const IndexChecks checks = op.index_checks(inputs).value_or(IndexChecks());
  if (checks.empty() || op.has_effects() || count_ + checks.size() > kMost) return {};
  const Device device = inputs[checks[0].input].device();
  const auto can_start = [&](const IndexBounds& bounds) {
    const TensorImpl& impl = inputs[bounds.input].impl();
    return !impl.storage->is_pending() && !impl.storage->is_packed() &&
           bounds.lowest < bounds.end && impl.layout.numel() > 0 &&
           impl.storage->device() == device;
  };
  if (!device.is_accelerator() || (results_ && results_->device() != device) ||
      !std::ranges::all_of(checks, can_start)) {
    return {};
  }
  if (!results_) results_ = std::make_shared<Memory>(kMost * sizeof(int64_t), device);
  for (const auto& [input, lowest, end, ignored] : checks) {
    const TensorImpl& impl = inputs[input].impl();
    const TensorView indices(impl.storage->buffer_for(Access::Read), impl.dtype, impl.layout);
    TensorView result(results_->data(), DType::Int64,
                      Layout::contiguous(Dims::filled(indices.shape.size(), 1)));
    result.offset = static_cast<int64_t>(count_++);
    const std::array<ProgramInput, 4> operands = {
        {{&indices, {}}, {nullptr, lowest}, {nullptr, end}, {nullptr, ignored.value_or(lowest)}}};
    backend_of(device).run(
        {is_stray, DType::Int64, indices.shape, operands, {&result, 1}, Reducer::Max});
  }
  return {count_ - checks.size(), count_};
}

std::vector<int64_t> EarlyChecks::finish() {
  const auto count = static_cast<int64_t>(std::exchange(count_, 0));
  if (count == 0) return {};
  Backend& backend = backend_of(results_->device());
  // A copy into other memory would wait twice.
  const std::shared_ptr<void> pinned = backend.allocate_pinned(count * sizeof(int64_t));
  const TensorView results(results_->data(), DType::Int64, Layout::contiguous(count));
  host().run_unlocked([&] { backend.download(results, pinned.get(), Blocking::Yes); });
  const auto* strays = static_cast<const int64_t*>(pinned.get());
  return {strays, strays + count};
}

}  // namespace plait::graph
