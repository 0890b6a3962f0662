#include "distributed/spatial/window.h"

#include <algorithm>
#include <vector>

#include "core/dispatch.h"
#include "ops/attributes/convolution.h"
#include "ops/attributes/pooling.h"
#include "ops/attributes/resampling.h"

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

Window window_of(const PoolAxis& axis, DType /*dtype*/) {
  if (!axis.adaptive) {
    return Window::sliding(axis.input, axis.output, (axis.kernel - 1) * axis.dilation + 1,
                           axis.stride, axis.padding);
  }
  return {axis.output, [axis](int64_t output) {
            const PoolWindow window = axis.window(output);
            return Range{window.start, window.start + window.taps};
          }};
}

Window window_of(const ResampleAxis& axis, DType dtype) {
  return {axis.output, [axis, dtype](int64_t output) {
            return dispatch_float(dtype, [&]<typename T>() {
              const std::vector<ResampleTap<T>> taps = axis.taps_of<T>(output, output + 1);
              return Range{taps.front().input, taps.back().input + 1};
            });
          }};
}

Window window_of(const ConvolutionGeometry& whole, int64_t dim) {
  const auto d = static_cast<size_t>(dim - 2);
  return Window::sliding(whole.input_size[d], whole.output_size[d], whole.span(d), whole.stride[d],
                         whole.padding[d]);
}

ConvolutionGeometry between(ConvolutionGeometry geometry, const Box& input, const Box& output) {
  for (size_t d = 0; d < geometry.rank(); ++d) {
    geometry.padding[d] += input[d + 2].begin - output[d + 2].begin * geometry.stride[d];
    geometry.input_size[d] = input[d + 2].size();
    geometry.output_size[d] = output[d + 2].size();
  }
  return geometry;
}

Range read_by_transpose(const ConvolutionGeometry& whole, int64_t dim, Range part) {
  Range readers = window_of(whole, dim).readers_of(part);
  // Padding cannot be negative, so the first must not start after the part.
  const int64_t latest = (part.begin + whole.padding[dim - 2]) / whole.stride[dim - 2];
  if (!readers.empty()) readers.begin = std::min(readers.begin, latest);
  return readers;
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
                           : Cut::even(cut.dim, cut.axes, shape[cut.dim], std::ssize(cut.parts)));
  }
  return result;
}

}  // namespace plait::distributed
