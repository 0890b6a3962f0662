// How the threads of a printed kernel share a Loop.

#include <algorithm>

#include "backends/gpu/instructions.h"
#include "backends/gpu/kernels.h"
#include "backends/gpu/loops.h"
#include "backends/gpu/printer.h"
#include "core/plain_loop.h"

namespace plait::gpu {
namespace {

using Axis = Printer::Axis;

/// About as many as a large GPU runs at once.
constexpr int64_t kEnoughThreads = 1 << 17;
/// What each thread should be loading at once, for the memory to be kept busy.
constexpr int64_t kBytesInFlight = 64;

/// The widths of the arrays that have an element for each index.
struct Streams {
  explicit Streams(const plugin::Loop& loop) {
    const auto streams = [](const plugin::Argument& array) {
      return !array.number && std::ranges::count(array.strides, 0) == 0;
    };
    for (const plugin::Argument& input : loop.inputs) {
      if (!streams(input)) continue;
      loaded += itemsize(input.dtype);
      widest = std::max<int64_t>(widest, itemsize(input.dtype));
    }
    for (const plugin::Argument& output : loop.outputs) {
      widest = std::max<int64_t>(widest, itemsize(output.dtype));
    }
  }

  int64_t batch_for(int64_t run_length) const {
    return std::clamp<int64_t>(kBytesInFlight / std::max<int64_t>(loaded * run_length, 1), 1, 4);
  }

  int64_t loaded = 0;
  int64_t widest = 2;
};

/// Whether its time goes into arithmetic, so that copies of its Program would only cost compiling.
bool is_bulky(const plugin::Loop& loop) {
  return std::ranges::any_of(loop.program.instructions, [&](const Instruction& step) {
    const int operation = operation_of(loop, step);
    return is_rare(operation) || operation == static_cast<int>(Opcode::Pow) ||
           step.opcode == Opcode::Fmod || step.opcode == Opcode::Gcd;
  });
}

/// Each thread keeps to one run of columns, and takes a row from each of a few bands.
void run_pointwise(Context& context, const plugin::Loop& loop, Address failures, bool only_logs,
                   Bundle* bundle) {
  const int64_t rank = loop.shape.rank();
  const int64_t count = loop.shape.product();
  const bool has_rows = rank > 1;
  Printer::Walk walk{has_rows ? rank - 1 : rank, has_rows ? Axis::Second : Axis::First,
                     Axis::First};
  if (context.lanes() > 1 && rank > 0 && !only_logs && !is_bulky(loop)) {
    const Streams streams(loop);
    walk.run_length = kWidestLoad / streams.widest;
    while (loop.shape.back() % walk.run_length != 0) walk.run_length /= 2;
    walk.batch = streams.batch_for(walk.run_length);
  }
  const int64_t runs = has_rows ? loop.shape.back() / walk.run_length : 1;
  const int64_t rows = count / walk.run_length / runs;
  const int64_t band =
      ceil_div(rows, std::clamp<int64_t>(rows * runs / kEnoughThreads, 1, walk.batch));
  const Printer printer(loop, walk);
  Launch launch(context, loop.compute);
  std::string key = printer.bind(launch, only_logs);
  launch.memory("failures", failures, count, bytes_of(loop))
      .index("rows", rows)
      .index("band", band)
      .index("runs", runs)
      .run({Shape::Each, "pointwise", std::move(key), [&] { return printer.helpers(); },
            [&] { return printer.pointwise(); }, only_logs, bundle},
           band * runs, 1);
}

/// Who combines which values. It follows from the shape alone, and so does the rounding. For a
/// small Loop it is what the interpreter does.
struct Split {
  Split(const plugin::Loop& loop, const Extents& extents, int lanes)
      : lines(extents.results), share(extents.length) {
    const bool is_contiguous = extents.is_contiguous;
    if (lanes == 1 || is_small(loop)) {
      team = Team::of(lanes, lines, share, is_contiguous);
      if (is_small(loop)) return;
      // Columns are taken a few rows at a time, which stay in the cache.
      if (!is_contiguous && share > 256) share = 128;
      if (is_contiguous && lines < 64) share = std::min<int64_t>(share, 16384);
      return;
    }
    if ((is_contiguous ? extents.length : extents.results) % 4 == 0) run_length = 4;
    const int64_t step = is_contiguous ? run_length : 1;
    lines /= run_length / step;
    team = Team::of(lanes, lines, share / step, is_contiguous);
    const auto turns = [&] { return ceil_div(extents.length, step * team.helpers); };
    constexpr int64_t kFewTurns = 32;
    if (turns() <= kFewTurns) return;
    if (!is_contiguous) {
      team.helpers = std::max<int64_t>(1, lanes / std::min<int64_t>(32, power_of_two_from(lines)));
    }
    // Long sums lose digits.
    constexpr int64_t kMostTurns = 1024;
    const int64_t parts = ceil_div(kEnoughThreads, lines * team.helpers);
    share = step * team.helpers * std::clamp(ceil_div(turns(), parts), kFewTurns / 4, kMostTurns);
    share = std::min(share, extents.length);
  }

  int64_t run_length = 1;
  /// For each part.
  int64_t lines;
  /// The values behind one result that one team takes.
  int64_t share;
  Team team;
};

void run_parts(Context& context, const plugin::Loop& loop, const Extents& extents,
               const Split& split, Address failures, bool only_logs) {
  Printer::Walk walk{static_cast<int64_t>(loop.kept),
                     extents.is_contiguous ? Axis::Second : Axis::First, Axis::Second,
                     split.run_length};
  if (context.lanes() > 1 && !only_logs && !is_bulky(loop)) {
    walk.batch = Streams(loop).batch_for(walk.run_length);
  }
  const Printer printer(loop, walk);
  Launch launch(context, loop.compute);
  std::string key = printer.bind(launch, only_logs);
  launch.memory("failures", failures, 0, bytes_of(loop))
      .index("results", extents.results)
      .index("length", extents.length)
      .index("share", split.share)
      .run({Shape::Teams, "reduction", std::move(key), [&] { return printer.helpers(); },
            [&] { return printer.reduction(); }, only_logs},
           split.lines * ceil_div(extents.length, split.share), split.share, split.team);
}

void run_reduction(Context& context, const plugin::Loop& loop, Address failures, bool only_logs) {
  const Extents extents(loop);
  const Split split(loop, extents, context.lanes());
  if (split.share == extents.length) {
    return run_parts(context, loop, extents, split, failures, only_logs);
  }
  const Dims kept(loop.shape.begin(), loop.shape.begin() + loop.kept);
  Dims with_parts = kept;
  with_parts.insert(with_parts.begin(), ceil_div(extents.length, split.share));
  plugin::Loop first = loop;
  Program totals;
  SmallVector<TensorView, 4> partials;
  SmallVector<TensorView, 4> results;
  for (plugin::Argument& output : first.outputs) {
    if (!Printer::is_total(loop, output)) continue;
    totals.outputs.push_back(totals.emit({Opcode::Input, {static_cast<int16_t>(results.size())}}));
    Layout layout{kept, {output.strides.begin(), output.strides.begin() + loop.kept}};
    layout.shape.insert(layout.shape.begin(), 1);
    layout.strides.insert(layout.strides.begin(), 0);
    results.emplace_back(as_buffer(output.address), output.dtype, layout);
    partials.push_back(context.scratch(with_parts, loop.compute));
    output = {{}, address_of(partials.back()), loop.compute, Layout::contiguous(kept).strides};
    output.strides.resize(loop.shape.size(), 0);
  }
  run_parts(context, first, extents, split, failures, false);
  SmallVector<ProgramInput, 4> inputs;
  for (const TensorView& partial : partials) inputs.emplace_back().tensor = &partial;
  context.run({totals, loop.compute, with_parts, inputs, results, loop.reducer});
}

}  // namespace

void run_printed(Context& context, const plugin::Loop& loop, Address failures, bool only_logs,
                 Bundle* bundle) {
  loop.reducer == Reducer::None ? run_pointwise(context, loop, failures, only_logs, bundle)
                                : run_reduction(context, loop, failures, only_logs);
}

}  // namespace plait::gpu
