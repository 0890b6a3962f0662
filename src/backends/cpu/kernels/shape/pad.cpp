// The result is written in its physical order, as lines along the innermost padded dimension. The
// dimensions inside that one, such as the channels of a packed image, move together as a cell.

#include "ops/attributes/pad.h"

#include <algorithm>
#include <cstring>

#include "backends/cpu/kernels/kernels.h"
#include "backends/cpu/kernels/staging.h"
#include "backends/cpu/runtime/threads.h"
#include "core/dispatch.h"

namespace plait::cpu {
namespace {

/// The result as planes, each of `rows` that are lines along `axis`.
struct Lines {
  SmallVector<PadAxis, 6> outer;
  PadAxis rows;
  PadAxis axis;
  int64_t cell;

  /// The input's plane for one of the output, or kNone.
  int64_t source(int64_t plane) const {
    int64_t result = 0;
    int64_t stride = 1;
    for (size_t d = outer.size(); d-- > 0;) {
      const int64_t position = outer[d].source(plane % outer[d].output_size);
      if (position == PadAxis::kNone) return PadAxis::kNone;
      result += position * stride;
      stride *= outer[d].input_size;
      plane /= outer[d].output_size;
    }
    return result;
  }
};

Lines make_lines(const PadAttributes& attributes, const Dims& input_shape, Order order) {
  const PadAxis single{attributes.mode, 1, 1, 0};
  Lines lines{{}, single, single, 1};
  auto& axes = lines.outer;
  for (int64_t d = 0; d < input_shape.rank(); ++d) axes.push_back(attributes.axis(input_shape, d));
  if (order == Order::ChannelsLast) std::rotate(axes.begin() + 1, axes.begin() + 2, axes.end());
  for (; !axes.empty() && !axes.back().is_padded(); axes.pop_back()) {
    lines.cell *= axes.back().input_size;
  }
  if (axes.empty()) return lines;
  lines.axis = axes.back();
  axes.pop_back();
  if (axes.empty()) return lines;
  lines.rows = axes.back();
  for (axes.pop_back(); !axes.empty() && !axes.back().is_padded() && !lines.rows.is_padded();
       axes.pop_back()) {
    lines.rows.input_size = lines.rows.output_size *= axes.back().input_size;
  }
  return lines;
}

/// Cells [begin, end) of lines [first_row, last_row) of a plane.
struct Patch {
  int64_t first_row;
  int64_t last_row;
  int64_t begin;
  int64_t end;
};

/// Writes the middle of all lines and then each border, so that short lines need no decisions.
template <typename T>
void write_patch(const Lines& lines, const T* input, T value, T* output, Patch patch) {
  const PadAxis rows = lines.rows;
  const PadAxis axis = lines.axis;
  const int64_t cell = lines.cell;
  const int64_t input_width = axis.input_size * cell;
  const int64_t output_width = axis.output_size * cell;
  const auto fill_run = [&](int64_t top, int64_t bottom, int64_t from, int64_t to) {
    if (from == to) return;
    for (int64_t row = top; row < bottom; ++row) {
      std::fill_n(output + row * output_width + from * cell, (to - from) * cell, value);
    }
  };
  int64_t top = patch.first_row;
  int64_t bottom = patch.last_row;
  if (axis.mode == PadMode::Constant) {
    top = input == nullptr ? bottom : std::clamp(rows.begin(), top, bottom);
    bottom = std::clamp(rows.end(), top, bottom);
    fill_run(patch.first_row, top, patch.begin, patch.end);
    fill_run(bottom, patch.last_row, patch.begin, patch.end);
  }
  if (top == bottom) return;
  const auto copy_run = [&](int64_t from, int64_t to) {
    if (from == to) return;
    const T* source = input + axis.source(from) * cell;
    T* target = output + from * cell;
    const int64_t count = (to - from) * cell;
    for (int64_t row = top; row < bottom; ++row) {
      const T* line = source + rows.source(row) * input_width;
      if (count == 1) {
        target[row * output_width] = *line;
      } else {
        std::memcpy(target + row * output_width, line, count * sizeof(T));
      }
    }
  };
  const auto border = [&](int64_t from, int64_t to) {
    if (axis.mode == PadMode::Constant) return fill_run(top, bottom, from, to);
    if (axis.mode == PadMode::Circular) return copy_run(from, to);
    for (int64_t i = from; i < to; ++i) copy_run(i, i + 1);
  };
  const int64_t first = std::clamp(axis.begin(), patch.begin, patch.end);
  const int64_t last = std::clamp(axis.end(), patch.begin, patch.end);
  copy_run(first, last);
  border(patch.begin, first);
  border(last, patch.end);
}

/// Writes cells [begin, end) of the result, in patches that stay in the cache.
template <typename T>
void write_cells(const Lines& lines, const T* input, T value, T* output, int64_t begin,
                 int64_t end) {
  constexpr int64_t kPatchElements = 4096;
  const int64_t length = lines.axis.output_size;
  const int64_t height = lines.rows.output_size;
  const int64_t most_rows = kPatchElements / (length * lines.cell) + 1;
  const int64_t input_plane = lines.rows.input_size * lines.axis.input_size * lines.cell;
  while (begin < end) {
    const int64_t plane = begin / length / height;
    const int64_t row = begin / length % height;
    const int64_t from = begin % length;
    const int64_t to = std::min(length, from + end - begin);
    const int64_t count =
        to - from < length ? 1 : std::min({most_rows, height - row, (end - begin) / length});
    const int64_t source = lines.source(plane);
    write_patch(lines, source == PadAxis::kNone ? nullptr : input + source * input_plane, value,
                output + plane * height * length * lines.cell, {row, row + count, from, to});
    begin += count * (to - from);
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

const KernelRegistration<PadAttributes, pad> kPad;

}  // namespace
}  // namespace plait::cpu
