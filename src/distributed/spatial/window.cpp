#include "distributed/spatial/window.h"

#include <algorithm>

namespace plait::distributed {
namespace {

/// The first number below `end` for which `holds` is true, as it then is for all later ones.
int64_t first_where(int64_t end, const auto& holds) {
  int64_t begin = 0;
  while (begin < end) {
    const int64_t middle = begin + (end - begin) / 2;
    if (holds(middle)) {
      end = middle;
    } else {
      begin = middle + 1;
    }
  }
  return begin;
}

}  // namespace

Window Window::sliding(int64_t inputs, int64_t outputs, int64_t span, int64_t stride,
                       int64_t padding) {
  return {outputs, [=](int64_t output) {
            const int64_t start = output * stride - padding;
            return Range{std::clamp<int64_t>(start, 0, inputs),
                         std::clamp<int64_t>(start + span, 0, inputs)};
          }};
}

Range Window::inputs_of(Range some) const {
  return some.empty() ? Range() : Range{read_by(some.begin).begin, read_by(some.end - 1).end};
}

Range Window::readers_of(Range some) const {
  if (some.empty()) return {};
  return {first_where(outputs, [&](int64_t output) { return read_by(output).end > some.begin; }),
          first_where(outputs, [&](int64_t output) { return read_by(output).begin >= some.end; })};
}

Tiling needed_for(const Tiling& result, const Dims& shape,
                  const std::function<Range(int64_t, Range)>& needs) {
  Tiling needed{result.grid, shape, result.cuts};
  for (Cut& cut : needed.cuts) {
    if (cut.dim < 2) continue;
    for (Range& part : cut.parts) part = needs(cut.dim, part);
  }
  return needed;
}

Tiling tiling_of_result(const Tiling& source, const Dims& shape) {
  Tiling result{source.grid, shape};
  for (const Cut& cut : source.cuts) {
    result.add(cut.dim < 2 ? cut
                           : Cut::even(cut.dim, cut.axis, shape[cut.dim], std::ssize(cut.parts)));
  }
  return result;
}

}  // namespace plait::distributed
