// Ops that carry something along a line.

#include "ops/attributes/scan.h"

#include "backends/gpu/kernels.h"
#include "ops/attributes/indexing.h"

namespace plait::gpu {
namespace {

// A team takes one of the `parts` of a line, and each of its threads a stretch of that. A thread
// starts from the totals of the stretches before, and from the `carries` of the parts before.
// Without `y`, the kernel only gives each part's total as its carry.
constexpr Source kScan{Shape::Teams, R"(
    const Index step = reversed ? -inner : inner, part = i / inner % parts;
    const Index start = (i / inner / parts * length + (reversed ? length - 1 : 0)) * inner + i % inner;
    const Index stretch = (share + helpers - 1) / helpers, begin = part * share + helper * stretch;
    const Index end = active ? MIN(MIN(length, (part + 1) * share), begin + stretch) : 0;
    Total total = neutral(how);
    if (LANES > 1 || !HAS(y)) {
      for (Index j = begin; j < end; ++j) total = reduce(how, total, LOAD(x, start + j * step));
    }
    if (!HAS(y)) {
      total = COMBINE(how, total);
      if (leads) STORE(carries, i, (T)total);
    } else {
      shared[LANE] = total;
      BARRIER;
      total = part > 0 ? LOAD(carries, i - inner) : neutral(how);
      for (int back = helper; back > 0; --back) total = reduce(how, total, shared[LANE - back * pitch]);
      BARRIER;
      for (Index j = begin; j < end; ++j) {
        total = reduce(how, total, LOAD(x, start + j * step));
        STORE(y, start + j * step, (T)total);
      }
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
  constexpr int64_t kStretch = 16;
  constexpr int64_t kEnoughThreads = 1 << 16;
  const Lines lines(inputs[0].shape, attributes.dim);
  const DType compute = compute_dtype(outputs[0].dtype);
  const Team team = Team::of(context.lanes(), lines.count, lines.length, false);
  const bool is_cut = context.lanes() > 1 && lines.count * team.helpers < kEnoughThreads &&
                      lines.length > 4 * kStretch * team.helpers;
  const int64_t share = is_cut ? kStretch * team.helpers : lines.length;
  const int64_t parts = ceil_div(lines.length, share);
  const TensorView x = context.dense(inputs[0]);
  const auto run = [&](const TensorView& carries, const TensorView& y) {
    Launch(context, compute)
        .array("x", x)
        .array("y", y)
        .array("carries", carries)
        .index("length", lines.length)
        .index("inner", lines.inner)
        .index("parts", parts)
        .index("share", share)
        .index("reversed", attributes.reversed ? 1 : 0)
        .index("how", kHow[static_cast<size_t>(attributes.combine)])
        .teams(kScan, lines.count * parts, share, team);
  };
  TensorView carries;
  if (is_cut) {
    const TensorView totals =
        context.scratch({lines.count / lines.inner, parts, lines.inner}, compute);
    carries = context.scratch(totals.shape, compute);
    run(totals, {});
    ScanAttributes over_parts = attributes;
    over_parts.dim = 1;
    over_parts.reversed = false;
    scan(context, over_parts, {&totals, 1}, {&carries, 1});
  }
  run(carries, context.dense_output(outputs[0]));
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
