// Prints a Loop as a kernel. Sizes and strides are arguments, so one kernel serves every shape.

#include <fmt/core.h>

#include <algorithm>

#include "backends/gpu/instructions.h"
#include "backends/gpu/kernels.h"
#include "backends/gpu/loops.h"
#include "core/copy.h"
#include "core/plain_loop.h"

namespace plait::gpu {
namespace {

/// With more strides than this, they are printed as numbers, since arguments have limited room.
constexpr size_t kMostStrideArguments = 64;

class Printer {
 public:
  explicit Printer(const plugin::Loop& loop) : loop_(loop), rank_(loop.shape.rank()) {
    for (const plugin::Argument& output : loop.outputs) arrays_.push_back(&output);
    for (const plugin::Argument& input : loop.inputs) arrays_.push_back(&input);
    prints_strides_ = arrays_.size() * rank_ > kMostStrideArguments;
  }

  /// Adds the arguments that the source names, and returns all that the source depends on. A kernel
  /// that is only logged stands for its Program at any strides.
  std::string bind(Launch& launch, bool only_logs) const {
    std::string key;
    const auto add = [&](const auto&... values) {
      (key.append(reinterpret_cast<const char*>(&values), sizeof(values)), ...);
    };
    add(rank_, loop_.kept, loop_.inputs.size(), loop_.outputs.size());
    launch.indices("size", loop_.shape);
    for (int64_t a = 0; a < std::ssize(arrays_); ++a) {
      const plugin::Argument& array = *arrays_[a];
      add(array.number.has_value(), array.dtype);
      if (array.number) {
        launch.number({"number", a}, *array.number);
        continue;
      }
      launch.memory({"array", a}, array.address, reach_of(loop_, array));
      add(is_flat(array));
      for (int64_t d = 0; d < rank_ && !is_flat(array); ++d) {
        add(is_argument(array.strides[d]) ? int64_t{-1} : array.strides[d]);
        if (is_argument(array.strides[d]))
          launch.index({"stride", a * rank_ + d}, array.strides[d]);
      }
    }
    if (only_logs) key.clear();
    add(loop_.reducer);
    for (const int16_t output : loop_.program.outputs) add(output);
    for (const Instruction& step : loop_.program.instructions) {
      add(step.opcode, step.arguments, step.constant);
    }
    return key;
  }

  std::string helpers() const {
    const auto needs_more = [&](const Instruction& step) {
      return is_rare(operation_of(loop_, step));
    };
    return instruction_helpers(std::ranges::any_of(loop_.program.instructions, needs_more));
  }

  /// All of a batch is loaded before any is stored, which keeps several loads in flight.
  std::string pointwise() const {
    std::string declarations;
    std::string loads;
    std::string stores;
    for (size_t a = 0; a < arrays_.size(); ++a) {
      if (a < loop_.outputs.size()) {
        declarations += fmt::format("    Index at{}[BATCH];\n", a);
        loads += fmt::format("      at{}[u] = {};\n", a, offset(a));
        stores += fmt::format("      store(array{0}, {1}, at{0}[u], v{2});\n", a, type_of(a),
                              loop_.program.outputs[a]);
      } else if (!arrays_[a]->number) {
        declarations += fmt::format("    T loaded{}[BATCH];\n", a);
        loads += fmt::format("      loaded{}[u] = {};\n", a, load(a));
      }
    }
    constexpr std::string_view kBatch =
        "#pragma unroll\n    for (int u = 0; u < BATCH; ++u) if (i + u * LANES < last) {\n";
    return fmt::format(
        "    int failed = 0;\n{1}{0}      const Index flat = i + u * LANES;\n{2}{3}    }}\n"
        "{0}{4}{5}    }}\n{6}",
        kBatch, declarations, coordinates("flat", 0, rank_), loads,
        steps([](size_t a) { return fmt::format("loaded{}[u]", a); }), stores, kReport);
  }

  /// Line `i` is one part of the values behind one result.
  std::string reduction() const {
    const auto kept = static_cast<int64_t>(loop_.kept);
    return fmt::format(
        "    int failed = 0;\n"
        "    const Index result = i % results, part = i / results, start = part * share;\n"
        "{1}    Total total = neutral({0});\n"
        "#if LANES > 1\n#pragma unroll 8\n#endif\n"
        "    ALONG(j, MIN(share, length - start)) {{\n"
        "{2}{3}      total = reduce({0}, total, v{4});\n    }}\n"
        "    total = COMBINE({0}, total);\n"
        "    if (leads) store(array0, {5}, part * results + {6}, (T)total);\n{7}",
        static_cast<int>(loop_.reducer), coordinates("result", 0, kept),
        coordinates("start + j", kept, rank_), steps([&](size_t a) { return load(a); }),
        loop_.program.outputs[0], type_of(0), offset(0), kReport);
  }

 private:
  static constexpr std::string_view kReport = "    if (failed) AS(int, failures)[0] = 1;";

  bool is_argument(int64_t stride) const { return stride > 1 && !prints_strides_; }
  /// Whether an element's place is its number, which needs no divisions.
  bool is_flat(const plugin::Argument& array) const {
    return loop_.reducer == Reducer::None && Layout{loop_.shape, array.strides}.is_contiguous();
  }
  int type_of(size_t a) const { return static_cast<int>(arrays_[a]->dtype); }

  static std::string coordinates(std::string_view number, int64_t first, int64_t end) {
    if (first == end) return "";
    std::string text = fmt::format("      Index c{} = {};\n", first, number);
    for (int64_t d = end - 1; d > first; --d) {
      text += fmt::format("      const Index c{0} = c{1} % size{0};\n      c{1} /= size{0};\n", d,
                          first);
    }
    return text;
  }

  std::string offset(size_t a) const {
    if (is_flat(*arrays_[a])) return "flat";
    std::string text = "0";
    for (int64_t d = 0; d < rank_; ++d) {
      const int64_t stride = arrays_[a]->strides[d];
      if (stride == 0) continue;
      text += is_argument(stride) ? fmt::format(" + c{} * stride{}", d, a * rank_ + d)
                                  : fmt::format(" + c{} * {}", d, stride);
    }
    return text;
  }

  std::string load(size_t a) const {
    return fmt::format("load(array{}, {}, {})", a, type_of(a), offset(a));
  }

  std::string steps(FunctionRef<std::string(size_t)> element_of) const {
    std::string text;
    int number = 0;
    for (const Instruction& step : loop_.program.instructions) {
      std::string value;
      if (step.opcode == Opcode::Constant) {
        value = fmt::format("from_bits({:#x}UL)", bits_of(step.constant, loop_.compute));
      } else if (step.opcode == Opcode::Input) {
        const size_t a = loop_.outputs.size() + step.arguments[0];
        value = arrays_[a]->number ? fmt::format("number{}", a) : element_of(a);
      } else {
        const auto name = [&](int a) { return fmt::format("v{}", step.arguments[a]); };
        value = formula(operation_of(loop_, step), loop_.compute, name(0), name(1), name(2));
      }
      text += fmt::format("      const T v{} = {};\n", number++, value);
    }
    return text;
  }

  const plugin::Loop& loop_;
  int64_t rank_;
  /// The outputs, and then the inputs.
  SmallVector<const plugin::Argument*, 8> arrays_;
  bool prints_strides_;
};

/// How many of a result's values one team takes. It follows from the shape alone, and so does the
/// rounding.
int64_t share_of(const Extents& extents, int lanes) {
  if (lanes == 1) {
    // Columns are taken a few rows at a time, which stay in the cache.
    if (!extents.is_contiguous) return extents.length > 256 ? 128 : extents.length;
    return extents.results < 64 ? 16384 : extents.length;
  }
  constexpr int64_t kEnoughThreads = 1 << 18;
  const int64_t helpers = team_size(lanes, extents.results, extents.length, extents.is_contiguous);
  return helpers * (extents.results * helpers < kEnoughThreads ? 64 : 1024);
}

void run_in_parts(Context& context, const plugin::Loop& loop, int64_t share, Address failures,
                  bool only_logs) {
  const Extents extents(loop);
  const Printer printer(loop);
  Launch launch(context, loop.compute);
  std::string key = printer.bind(launch, only_logs);
  launch.memory("failures", failures, 0)
      .index("results", extents.results)
      .index("length", extents.length)
      .index("share", share)
      .run({Shape::Teams, std::move(key), [&] { return printer.helpers(); },
            [&] { return printer.reduction(); }},
           extents.results * ceil_div(extents.length, share), share, extents.is_contiguous,
           only_logs);
}

}  // namespace

void run_printed(Context& context, const plugin::Loop& loop, Address failures, bool only_logs) {
  const Extents extents(loop);
  if (loop.reducer == Reducer::None) {
    const Printer printer(loop);
    Launch launch(context, loop.compute);
    std::string key = printer.bind(launch, only_logs);
    return launch.memory("failures", failures, 0)
        .run({Shape::Batches, std::move(key), [&] { return printer.helpers(); },
              [&] { return printer.pointwise(); }},
             extents.results, 1, false, only_logs);
  }
  const int64_t share = share_of(extents, context.lanes());
  if (share >= extents.length || only_logs) {
    return run_in_parts(context, loop, extents.length, failures, only_logs);
  }

  Dims kept(loop.shape.begin(), loop.shape.begin() + loop.kept);
  Dims with_parts = kept;
  with_parts.insert(with_parts.begin(), ceil_div(extents.length, share));
  const TensorView partials = context.scratch(with_parts, loop.compute);
  plugin::Loop first = loop;
  first.outputs[0] = {{}, address_of(partials), loop.compute, Layout::contiguous(kept).strides};
  first.outputs[0].strides.resize(loop.shape.size(), 0);
  run_in_parts(context, first, share, failures, false);

  const plugin::Argument& output = loop.outputs[0];
  Layout results{kept, {output.strides.begin(), output.strides.begin() + loop.kept}};
  results.shape.insert(results.shape.begin(), 1);
  results.strides.insert(results.strides.begin(), 0);
  context.reduce(identity_program(), loop.reducer, loop.compute, with_parts, {partials},
                 {as_buffer(output.address), output.dtype, results});
}

}  // namespace plait::gpu
