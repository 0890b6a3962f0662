// The result is written in its physical order, as lines along the innermost padded dimension. The
// dimensions inside that one, such as the channels of a packed image, move together as a cell.

#include "ops/attributes/pad.h"

#include <algorithm>
#include <bit>
#include <cstring>

#include "backends/cpu/kernels.h"
#include "backends/cpu/staging.h"
#include "backends/cpu/threads.h"
#include "core/dispatch.h"

namespace plait::cpu {
namespace {

struct Lines {
  SmallVector<PadAxis, 6> outer;
  PadAxis axis;
  int64_t cell;

  /// The input's line for the output's at these coordinates, or kNone.
  int64_t source(const Dims& coordinates) const {
    int64_t line = 0;
    for (size_t d = 0; d < outer.size(); ++d) {
      const int64_t position = outer[d].source(coordinates[d]);
      if (position == PadAxis::kNone) return PadAxis::kNone;
      line = line * outer[d].input_size + position;
    }
    return line;
  }
};

Lines make_lines(const PadAttributes& attributes, const Dims& input_shape, Order order) {
  Lines lines{{}, {attributes.mode, 1, 1, 0}, 1};
  auto& axes = lines.outer;
  for (int64_t d = 0; d < input_shape.rank(); ++d) axes.push_back(attributes.axis(input_shape, d));
  if (order == Order::ChannelsLast) std::rotate(axes.begin() + 1, axes.begin() + 2, axes.end());
  for (; !axes.empty() && !axes.back().is_padded(); axes.pop_back()) {
    lines.cell *= axes.back().input_size;
  }
  if (!axes.empty()) {
    lines.axis = axes.back();
    axes.pop_back();
  }
  return lines;
}

/// Writes cells [begin, end) of one line.
template <typename T>
void write_line(const Lines& lines, const T* input, T value, T* output, int64_t begin,
                int64_t end) {
  const PadAxis axis = lines.axis;
  const int64_t cell = lines.cell;
  const auto copy_run = [&](int64_t from, int64_t to) {
    if (from == to) return;
    std::memcpy(output + from * cell, input + axis.source(from) * cell,
                (to - from) * cell * sizeof(T));
  };
  const auto border = [&](int64_t from, int64_t to) {
    if (axis.mode == PadMode::Constant) {
      std::fill(output + from * cell, output + to * cell, value);
    } else if (axis.mode == PadMode::Circular) {
      copy_run(from, to);
    } else if (cell == 1) {
      for (int64_t i = from; i < to; ++i) output[i] = input[axis.source(i)];
    } else {
      for (int64_t i = from; i < to; ++i) copy_run(i, i + 1);
    }
  };
  const int64_t first = std::clamp(axis.begin(), begin, end);
  const int64_t last = std::clamp(axis.end(), begin, end);
  border(begin, first);
  copy_run(first, last);
  border(last, end);
}

/// Writes cells [begin, end) of the result.
template <typename T>
void write_cells(const Lines& lines, const T* input, T value, T* output, int64_t begin,
                 int64_t end) {
  const int64_t length = lines.axis.output_size;
  Dims coordinates = Dims::filled(lines.outer.size(), 0);
  for (int64_t d = coordinates.rank(), rest = begin / length; d-- > 0;) {
    coordinates[d] = rest % lines.outer[d].output_size;
    rest /= lines.outer[d].output_size;
  }
  for (int64_t start = begin / length * length; start < end; start += length) {
    const int64_t from = std::max<int64_t>(begin - start, 0);
    const int64_t to = std::min(end - start, length);
    const int64_t source = lines.source(coordinates);
    T* line = output + start * lines.cell;
    if (source == PadAxis::kNone) {
      std::fill(line + from * lines.cell, line + to * lines.cell, value);
    } else {
      write_line(lines, input + source * lines.axis.input_size * lines.cell, value, line, from, to);
    }
    for (int64_t d = coordinates.rank(); d-- > 0;) {
      if (++coordinates[d] < lines.outer[d].output_size) break;
      coordinates[d] = 0;
    }
  }
}

void pad(const PadAttributes& attributes, ViewSpan inputs, ViewSpan outputs) {
  const TensorView& output = outputs[0];
  if (inputs[0].numel() == 0) return fill(output, attributes.value);
  const Order order = output.is_contiguous() ? Order::RowMajor : Order::ChannelsLast;
  const StagedInput input(inputs[0], output.dtype, order);
  const StagedOutput result(output, output.dtype, order);
  const Lines lines = make_lines(attributes, inputs[0].shape, order);
  uint64_t bits = 0;
  fill({&bits, output.dtype, Layout::contiguous({})}, attributes.value);
  dispatch_itemsize(output.dtype, [&]<typename T>() {
    T value;
    std::memcpy(&value, &bits, sizeof(T));
    parallel_for(output.numel() / lines.cell, grain_for(lines.cell),
                 [&](int64_t begin, int64_t end) {
                   write_cells<T>(lines, input.data<T>(), value, result.data<T>(), begin, end);
                 });
  });
  result.commit();
}

void triangle(const TriangleAttributes& attributes, ViewSpan inputs, ViewSpan outputs) {
  const DType dtype = outputs[0].dtype;
  const StagedInput input(inputs[0], dtype);
  const StagedOutput result(outputs[0], dtype);
  const Dims& shape = outputs[0].shape;
  const int64_t rows = shape[shape.size() - 2];
  const int64_t columns = shape.back();
  const int64_t bytes = columns * itemsize(dtype);
  parallel_for(shape.product() / columns, grain_for(columns), [&](int64_t begin, int64_t end) {
    for (int64_t line = begin; line < end; ++line) {
      const int64_t edge = line % rows + attributes.diagonal + (attributes.upper ? 0 : 1);
      const int64_t cut = std::clamp<int64_t>(edge, 0, columns) * itemsize(dtype);
      const int64_t first = attributes.upper ? cut : 0;
      const int64_t kept = attributes.upper ? bytes - cut : cut;
      const std::byte* from = input.view().bytes() + line * bytes;
      std::byte* to = result.view().bytes() + line * bytes;
      if (from != to) std::memcpy(to + first, from + first, kept);
      std::memset(to + (attributes.upper ? 0 : cut), 0, bytes - kept);
    }
  });
  result.commit();
}

const KernelRegistration<PadAttributes, pad> kPad;
const KernelRegistration<TriangleAttributes, triangle> kTriangle;

}  // namespace
}  // namespace plait::cpu
