// Ops that carry something along a line.

#include "ops/attributes/scan.h"

#include "backends/gpu/kernels.h"
#include "ops/attributes/indexing.h"

namespace plait::gpu {
namespace {

// Each thread takes a stretch of the line, and starts from the totals of the stretches before.
constexpr Source kScan{Shape::Teams, R"(
    const Index step = reversed ? -inner : inner;
    const Index start = (i / inner * length + (reversed ? length - 1 : 0)) * inner + i % inner;
    const Index share = (length + helpers - 1) / helpers, begin = helper * share;
    const Index end = active ? MIN(length, begin + share) : 0;
    Total total = neutral(how);
#if LANES > 1
    for (Index j = begin; j < end; ++j) total = reduce(how, total, LOAD(x, start + j * step));
    shared[LANE] = total;
    BARRIER;
    total = neutral(how);
    for (int back = helper; back > 0; --back) total = reduce(how, total, shared[LANE - back * pitch]);
    BARRIER;
#endif
    for (Index j = begin; j < end; ++j) {
      total = reduce(how, total, LOAD(x, start + j * step));
      STORE(y, start + j * step, (T)total);
    })"};

constexpr Source kRecurrence{Shape::Each, R"(
    Total total = 0;
    for (Index j = 0; j < length; ++j) {
      const Index place = reversed ? length - 1 - j : j, behind = reversed ? place : place - 1;
      const Index at = (i / inner * length + place) * inner + i % inner;
      if (j > 0) total *= LOAD(links, (i / inner * (length - 1) + behind) * inner + i % inner);
      total += LOAD(terms, at);
      STORE(y, at, (T)total);
    })"};

constexpr Source kRunningExtreme{Shape::Each, R"(
    T best = 0;
    Index place = 0;
    for (Index j = 0; j < length; ++j) {
      const Index at = (i / inner * length + j) * inner + i % inner;
      const T value = LOAD(x, at);
      if (j == 0 || value != value || (largest ? value >= best : value <= best)) {
        best = value;
        place = j;
      }
      STORE(y, at, best);
      AS(long, places)[at] = place;
    })"};

constexpr Source kCoordinates{Shape::Each, R"(
    const long number = AS(long, counts)[i] - 1;
    if (LOAD(mask, i) == 0 || number >= found) continue;
    for (Index d = rank - 1, rest = i; d >= 0; --d) {
      const Index size = (Index)AS(long, sizes)[d];
      AS(long, result)[number * result_stride0 + d * result_stride1] = rest % size;
      rest /= size;
    })"};

/// The prelude's numbers for ScanAttributes::Combine.
constexpr std::array<int64_t, 3> kHow = {1, 2, 5};

void scan(Context& context, const ScanAttributes& attributes, ViewSpan inputs, ViewSpan outputs) {
  const Lines lines(inputs[0].shape, attributes.dim);
  Launch(context, compute_dtype(outputs[0].dtype))
      .array("x", context.dense(inputs[0]))
      .array("y", context.dense_output(outputs[0]))
      .index("length", lines.length)
      .index("inner", lines.inner)
      .index("reversed", attributes.reversed ? 1 : 0)
      .index("how", kHow[static_cast<size_t>(attributes.combine)])
      .teams(kScan, lines.count, lines.length, false);
}

void recurrence(Context& context, const RecurrenceAttributes& attributes, ViewSpan inputs,
                ViewSpan outputs) {
  const Lines lines(inputs[0].shape, attributes.dim);
  Launch(context, inputs[0].dtype)
      .array("terms", context.dense(inputs[0]))
      .array("links", context.dense(inputs[1]))
      .array("y", context.dense_output(outputs[0]))
      .index("length", lines.length)
      .index("inner", lines.inner)
      .index("reversed", attributes.reversed ? 1 : 0)
      .each(kRecurrence, lines.count, lines.length);
}

void running_extreme(Context& context, const RunningExtremeAttributes& attributes, ViewSpan inputs,
                     ViewSpan outputs) {
  const Lines lines(inputs[0].shape, attributes.dim);
  Launch(context, compute_dtype(inputs[0].dtype))
      .array("x", context.dense(inputs[0]))
      .array("y", context.dense_output(outputs[0]))
      .array("places", context.dense_output(outputs[1]))
      .index("length", lines.length)
      .index("inner", lines.inner)
      .index("largest", attributes.largest ? 1 : 0)
      .each(kRunningExtreme, lines.count, lines.length);
}

void nonzero(Context& context, const NonzeroAttributes& attributes, ViewSpan inputs,
             ViewSpan outputs) {
  const Dims& shape = inputs[0].shape;
  const TensorView mask = reshaped(context.dense(inputs[0]), shape.product());
  const TensorView counts = context.scratch(mask.shape, DType::Int64);
  scan(context, {}, {&mask, 1}, {&counts, 1});
  Launch(context, DType::Int32)
      .array("mask", mask)
      .array("counts", counts)
      .array("sizes", context.constant(std::vector(shape.begin(), shape.end())))
      .strided("result", outputs[0])
      .index("rank", shape.rank())
      .index("found", attributes.count)
      .each(kCoordinates, mask.numel());
}

const KernelRegistration<ScanAttributes, scan> kScanKernel;
const KernelRegistration<RecurrenceAttributes, recurrence> kRecurrenceKernel;
const KernelRegistration<RunningExtremeAttributes, running_extreme> kRunningExtremeKernel;
const KernelRegistration<NonzeroAttributes, nonzero> kNonzero;

}  // namespace
}  // namespace plait::gpu
