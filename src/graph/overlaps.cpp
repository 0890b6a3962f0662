#include "graph/overlaps.h"

#include <algorithm>
#include <tuple>

#include "core/tensor_impl.h"

namespace plait::graph {
namespace {

struct Span {
  /// The device's back end if the memory has an address, since two storages can borrow one array.
  uintptr_t space;
  uintptr_t begin;
  uintptr_t end;
  size_t input;
};

Span span_of(const TensorImpl& impl, size_t input) {
  Storage& storage = *impl.storage;
  const bool has_address =
      !storage.device().is_meta() && !storage.is_packed() && !storage.is_placeholder();
  const uintptr_t begin = (has_address ? reinterpret_cast<uintptr_t>(storage.plain_buffer()) : 0) +
                          impl.layout.offset * itemsize(impl.dtype);
  return {has_address ? reinterpret_cast<uintptr_t>(&backend_of(storage.device()))
                      : reinterpret_cast<uintptr_t>(&storage),
          begin, begin + impl.layout.extent() * itemsize(impl.dtype), input};
}

}  // namespace

std::vector<Overlap> find_overlaps(TensorSpan inputs, const std::vector<bool>& is_written) {
  std::vector<Overlap> overlaps(inputs.size());
  for (size_t i = 0; i < inputs.size(); ++i) overlaps[i].leader = i;
  if (std::ranges::find(is_written, true) == is_written.end()) return overlaps;

  std::vector<Span> spans;
  spans.reserve(inputs.size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (inputs[i].numel() > 0) spans.push_back(span_of(inputs[i].impl(), i));
  }
  std::ranges::sort(spans, {}, [](const Span& s) { return std::tuple(s.space, s.begin, s.input); });
  for (auto first = spans.begin(); first != spans.end();) {
    auto last = first + 1;
    for (uintptr_t end = first->end;
         last != spans.end() && last->space == first->space && last->begin < end; ++last) {
      end = std::max(end, last->end);
    }
    if (std::any_of(first, last, [&](const Span& span) { return is_written[span.input]; })) {
      const TensorImpl& leader = inputs[first->input].impl();
      for (auto span = first; span != last; ++span) {
        const TensorImpl& own = inputs[span->input].impl();
        overlaps[span->input] = {first->input, static_cast<int64_t>(span->begin - first->begin),
                                 own.storage == leader.storage && own.dtype == leader.dtype};
      }
    }
    first = last;
  }
  return overlaps;
}

}  // namespace plait::graph
