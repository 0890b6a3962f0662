#include "core/sound_indices.h"

#include <algorithm>
#include <limits>
#include <span>

#include "core/tensor_impl.h"
#include "core/tracer.h"

namespace plait {
namespace {

/// Looking at more would take longer than a wait does.
constexpr int64_t kMostNoted = int64_t{1} << 20;

/// Two distinct values from each end, since a loss may ignore the outermost.
struct Range {
  template <typename T>
  void add(std::span<const T> values) {
    for (const int64_t value : values) {
      if (value < next_lowest && value != lowest) {
        next_lowest = std::max(lowest, value);
        lowest = std::min(lowest, value);
      }
      if (value > next_highest && value != highest) {
        next_highest = std::min(highest, value);
        highest = std::max(highest, value);
      }
    }
  }

  DType dtype;
  uint64_t writes;
  int64_t lowest = std::numeric_limits<int64_t>::max();
  int64_t next_lowest = lowest;
  int64_t highest = std::numeric_limits<int64_t>::min();
  int64_t next_highest = highest;
};

const Range* range_of(const Tensor& tensor) {
  const Storage& storage = *tensor.impl().storage;
  const auto* range = static_cast<const Range*>(storage.known_range.get());
  const bool holds =
      range != nullptr && storage.writes() == range->writes && tensor.dtype() == range->dtype;
  return holds ? range : nullptr;
}

}  // namespace

void pass_range_on(const Tensor& copy, const Tensor& source) {
  const Range* known = range_of(source);
  if (known == nullptr || (copy.dtype() != DType::Int64 && copy.dtype() != known->dtype)) return;
  Storage& storage = *copy.impl().storage;
  Range range = *known;
  range.dtype = copy.dtype();
  range.writes = storage.writes().value_or(0);
  storage.known_range = std::make_shared<Range>(range);
}

void note_range(const Tensor& sent, const Tensor& source) {
  const TensorImpl& impl = source.impl();
  Storage& from = *impl.storage;
  Storage& to = *sent.impl().storage;
  const bool is_wide = impl.dtype == DType::Int64;
  if (!(is_wide || impl.dtype == DType::Int32) || !to.device().is_accelerator() ||
      source.numel() == 0 || source.numel() > kMostNoted || active_tracer() != nullptr ||
      from.is_pending() || from.is_stand_in() || !from.annexes().empty() || !to.annexes().empty()) {
    return;
  }
  const TensorView view(from.buffer_for(Access::Read), impl.dtype, impl.layout);
  Range range{impl.dtype, to.writes().value_or(0)};
  const auto count = static_cast<size_t>(view.numel());
  is_wide ? range.add<int64_t>({view.data<int64_t>(), count})
          : range.add<int32_t>({view.data<int32_t>(), count});
  to.known_range = std::make_shared<Range>(range);
}

bool is_known_sound(const Tensor& indices, const IndexBounds& bounds) {
  const Storage& storage = *indices.impl().storage;
  if (!storage.device().is_accelerator()) return false;
  // Autograd vouches only for the writes that it sees.
  if (SoundIndices::are_promised() && storage.writes() == storage.version()) return true;
  const Range* range = range_of(indices);
  if (range == nullptr) return false;
  return (range->lowest == bounds.ignored ? range->next_lowest : range->lowest) >= bounds.lowest &&
         (range->highest == bounds.ignored ? range->next_highest : range->highest) < bounds.end;
}

bool has_sound_indices(const Op& op, TensorSpan inputs) {
  const std::optional<IndexChecks> checks = op.index_checks(inputs);
  return checks && std::ranges::all_of(*checks, [&](const IndexBounds& bounds) {
           return is_known_sound(inputs[bounds.input], bounds);
         });
}

}  // namespace plait
