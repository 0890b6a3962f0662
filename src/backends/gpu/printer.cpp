#include "backends/gpu/printer.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "backends/gpu/instructions.h"
#include "backends/gpu/loops.h"
#include "core/key_bytes.h"
#include "core/plain_loop.h"

namespace plait::gpu {
namespace {

// Arguments have limited room, so beyond these the numbers are printed.
constexpr size_t kMostStrideArguments = 64;
constexpr int kMostConstantArguments = 16;

constexpr std::string_view kReport = "    if (failed) AS(int, failures)[0] = 1;";

/// Whether the compiler could make use of it, as of an exponent.
bool is_simple(double constant) {
  return !(std::abs(constant) > 8 && std::isfinite(constant)) &&
         (std::isnan(constant) || 2 * constant == std::trunc(2 * constant));
}

}  // namespace

Printer::Printer(const plugin::Loop& loop, const Walk& walk)
    : loop_(loop), walk_(walk), rank_(loop.shape.rank()) {
  for (const plugin::Argument& output : loop.outputs) arrays_.push_back(&output);
  for (const plugin::Argument& input : loop.inputs) arrays_.push_back(&input);
  prints_strides_ = arrays_.size() * rank_ > kMostStrideArguments;
  // An integer division by a constant needs no divider.
  int room = is_floating_point(loop.compute) ? kMostConstantArguments : 0;
  for (const Instruction& step : loop.program.instructions) {
    bool is_moving = step.opcode == Opcode::Input && moves(loop.inputs[step.arguments[0]]);
    for (int a = 0; a < arity(step.opcode); ++a) is_moving |= is_moving_[step.arguments[a]];
    is_moving_.push_back(is_moving);
    is_passed_.push_back(step.opcode == Opcode::Constant && !is_simple(step.constant) &&
                         room-- > 0);
  }
}

bool Printer::is_total(const plugin::Loop& loop, const plugin::Argument& output) {
  return loop.reducer != Reducer::None &&
         std::all_of(output.strides.begin() + loop.kept, output.strides.end(),
                     [](int64_t stride) { return stride == 0; });
}

std::pair<int64_t, int64_t> Printer::dims_of(Axis axis) const {
  return {axis == Axis::First ? 0 : walk_.split, axis == Axis::First ? walk_.split : rank_};
}

Printer::Run Printer::run_in(const plugin::Argument& array) const {
  const int64_t dim = dims_of(walk_.runs).second - 1;
  if (walk_.run_length == 1 || loop_.shape[dim] % walk_.run_length != 0) return Run::Apart;
  if (array.strides[dim] == 0) return Run::Same;
  const TensorView view(as_buffer(array.address), array.dtype, {loop_.shape, array.strides});
  return lies_in_runs(view, dim, walk_.run_length) ? Run::Together : Run::Apart;
}

bool Printer::moves(const plugin::Argument& array) const {
  const auto [begin, end] = dims_of(walk_.turns);
  return !array.number && std::any_of(array.strides.begin() + begin, array.strides.begin() + end,
                                      [](int64_t stride) { return stride != 0; });
}

std::string Printer::bind(Launch& launch, bool only_logs) const {
  std::string key;
  const auto add = appender_to(key);
  add(rank_, walk_.split, walk_.runs, walk_.turns, walk_.run_length, walk_.batch,
      loop_.inputs.size(), loop_.outputs.size());
  launch.indices("size", loop_.shape);
  for (int64_t a = 0; a < std::ssize(arrays_); ++a) {
    const plugin::Argument& array = *arrays_[a];
    add(array.number.has_value(), array.dtype);
    if (array.number) {
      launch.number({"number", a}, *array.number);
      continue;
    }
    launch.memory({"array", a}, array.address, reach_of(loop_, array));
    add(run_in(array));
    for (int64_t d = 0; d < rank_; ++d) {
      add(is_argument(array.strides[d]) ? int64_t{-1} : array.strides[d]);
      if (is_argument(array.strides[d])) launch.index({"stride", a * rank_ + d}, array.strides[d]);
    }
  }
  if (only_logs) key.clear();
  add(loop_.reducer);
  for (const int16_t output : loop_.program.outputs) add(output);
  for (int64_t s = 0; s < std::ssize(is_passed_); ++s) {
    const Instruction& step = loop_.program.instructions[s];
    add(step.opcode, step.arguments, bool{is_passed_[s]}, is_passed_[s] ? 0 : step.constant);
    if (is_passed_[s]) launch.bits({"constant", s}, bits_of(step.constant, loop_.compute));
  }
  return key;
}

std::string Printer::helpers() const {
  const auto needs_more = [&](const Instruction& step) {
    return is_rare(operation_of(loop_, step));
  };
  return fmt::format(
      "#define RUN {}\n#define BATCH {}\n{}", walk_.run_length, walk_.batch,
      instruction_helpers(std::ranges::any_of(loop_.program.instructions, needs_more)));
}

std::string Printer::offset(size_t a, std::string_view step) const {
  std::string text = "0";
  for (const Axis axis : {Axis::First, Axis::Second}) {
    std::string number = axis == Axis::First ? "first" : "second";
    if (axis == walk_.runs && !step.empty()) number = fmt::format("({} + {})", number, step);
    const auto [begin, end] = dims_of(axis);
    for (int64_t d = end - 1; d >= begin; number += fmt::format(" / size{}", d--)) {
      const int64_t stride = arrays_[a]->strides[d];
      if (stride == 0) continue;
      text += d == begin ? " + " + number : fmt::format(" + {} % size{}", number, d);
      text += is_argument(stride) ? fmt::format(" * stride{}", a * rank_ + d)
                                  : fmt::format(" * {}", stride);
    }
  }
  return text;
}

std::string Printer::load(size_t a, std::string_view values) const {
  const int type = static_cast<int>(arrays_[a]->dtype);
  const Run run = run_in(*arrays_[a]);
  if (run == Run::Together) {
    return fmt::format("      load_run({}, RUN, array{}, {}, {});\n", values, a, type, offset(a));
  }
  return fmt::format("      FOR(w, RUN) {}[w] = load(array{}, {}, {});\n", values, a, type,
                     offset(a, run == Run::Same ? "" : "w"));
}

std::string Printer::store(size_t a) const {
  const int type = static_cast<int>(arrays_[a]->dtype);
  if (run_in(*arrays_[a]) == Run::Together) {
    return fmt::format("      store_run(array{0}, {1}, {2}, made{0}, RUN);\n", a, type, offset(a));
  }
  return fmt::format("      FOR(w, RUN) store(array{0}, {1}, {2}, made{0}[w]);\n", a, type,
                     offset(a, "w"));
}

std::string Printer::value(int16_t step) const {
  const Instruction& instruction = loop_.program.instructions[step];
  if (is_passed_[step]) return fmt::format("from_bits(constant{})", step);
  if (instruction.opcode == Opcode::Constant) {
    return fmt::format("from_bits({:#x}UL)", bits_of(instruction.constant, loop_.compute));
  }
  if (instruction.opcode != Opcode::Input) {
    return fmt::format("v{}{}", step, is_moving_[step] ? "" : "[w]");
  }
  const size_t a = loop_.outputs.size() + instruction.arguments[0];
  if (arrays_[a]->number) return fmt::format("number{}", a);
  return fmt::format("loaded{}{}[w]", a, is_moving_[step] ? "[u]" : "");
}

std::string Printer::steps(bool moving) const {
  std::string text;
  for (int64_t s = 0; s < std::ssize(is_moving_); ++s) {
    const Instruction& step = loop_.program.instructions[s];
    const int count = arity(step.opcode);
    if (count == 0 || is_moving_[s] != moving) continue;
    const auto name = [&](int a) { return value(step.arguments[std::min(a, count - 1)]); };
    const std::string result =
        formula(operation_of(loop_, step), loop_.compute, name(0), name(1), name(2));
    text += moving ? fmt::format("        const T v{} = {};\n", s, result)
                   : fmt::format("    T v{0}[RUN];\n    FOR(w, RUN) v{0}[w] = {1};\n", s, result);
  }
  return text;
}

std::string Printer::opening() const {
  std::string text = "    int failed = 0;\n";
  for (size_t a = loop_.outputs.size(); a < arrays_.size(); ++a) {
    if (arrays_[a]->number) continue;
    const std::string values = fmt::format("loaded{}", a);
    text += moves(*arrays_[a]) ? fmt::format("    T {}[BATCH][RUN];\n", values)
                               : fmt::format("    T {}[RUN];\n{}", values, load(a, values));
  }
  return text + steps(false);
}

std::string Printer::batch(std::string_view place, std::string_view exists) const {
  std::string loads;
  std::string declarations;
  std::string results;
  std::string stores;
  for (size_t a = 0; a < arrays_.size(); ++a) {
    if (a >= loop_.outputs.size()) {
      if (moves(*arrays_[a])) loads += load(a, fmt::format("loaded{}[u]", a));
    } else if (is_total(a)) {
      results += fmt::format("        total{0}[{1}] = reduce({2}, total{0}[{1}], {3});\n", a,
                             walk_.runs == Axis::First ? "w" : "0", static_cast<int>(loop_.reducer),
                             value(loop_.program.outputs[a]));
    } else {
      declarations += fmt::format("      T made{}[RUN];\n", a);
      results += fmt::format("        made{}[w] = {};\n", a, value(loop_.program.outputs[a]));
      stores += store(a);
    }
  }
  return fmt::format("{0}{1}    }}\n{0}{2}      FOR(w, RUN) {{\n{3}{4}      }}\n{5}    }}\n",
                     fmt::format("    FOR(u, BATCH) if ({}) {{\n      {}\n", exists, place), loads,
                     declarations, steps(true), results, stores);
}

std::string Printer::pointwise() const {
  const bool has_rows = walk_.runs == Axis::Second;
  return fmt::format(
      "    const Index row = {};\n{}{}{}", has_rows ? "i / runs, second = i % runs * RUN" : "i",
      opening(),
      batch(fmt::format("const Index first = (row + u * band) * {};", has_rows ? "1" : "RUN"),
            "row + u * band < rows"),
      kReport);
}

std::string Printer::reduction() const {
  const int how = static_cast<int>(loop_.reducer);
  std::string starts;
  std::string ends;
  for (size_t a = 0; a < loop_.outputs.size(); ++a) {
    if (!is_total(a)) continue;
    starts += fmt::format(
        "    Total total{0}[TOTALS];\n"
        "    FOR(w, TOTALS) total{0}[w] = neutral({1});\n",
        a, how);
    ends += fmt::format(
        "    FOR(w, TOTALS) {{\n      const T total = (T)COMBINE({1}, total{0}[w]);\n"
        "      if (leads) store(array{0}, {2}, part * results + {3}, total);\n    }}\n",
        a, how, static_cast<int>(arrays_[a]->dtype),
        offset(a, walk_.runs == Axis::First ? "w" : ""));
  }
  return fmt::format(
      "    enum {{ TOTALS = {}, STEP = RUN / TOTALS }};\n"
      "    const Index first = i % (results / TOTALS) * TOTALS, part = i / (results / TOTALS);\n"
      "    const Index end = active ? MIN(length, (part + 1) * share) : 0, stride = helpers * "
      "STEP;\n"
      "{}{}    for (Index j = part * share + helper * STEP; j < end; j += BATCH * stride) {{\n"
      "{}    }}\n{}{}",
      walk_.runs == Axis::First ? "RUN" : "1", opening(), starts,
      batch("const Index second = j + u * stride;", "j + u * stride < end"), ends, kReport);
}

}  // namespace plait::gpu
