#include "backends/gpu/loops.h"

#include <algorithm>
#include <cstdlib>

#include "backends/gpu/kernels.h"
#include "core/check.h"
#include "core/plain_loop.h"

namespace plait::gpu {
namespace {

void check_dtypes(const Target& target, const plugin::Loop& loop) {
  for (const plugin::Argument& input : loop.inputs) target.check_dtype(input.dtype);
  for (const plugin::Argument& output : loop.outputs) target.check_dtype(output.dtype);
}

bool may_divide_by_zero(const plugin::Loop& loop) {
  const std::vector<Instruction>& steps = loop.program.instructions;
  const auto may_fail = [&](const Instruction& step) {
    if (step.opcode != Opcode::Div && step.opcode != Opcode::Fmod) return false;
    const Instruction& divisor = steps[step.arguments[1]];
    std::optional<Scalar> known;
    if (divisor.opcode == Opcode::Constant) known = divisor.constant;
    if (divisor.opcode == Opcode::Input) known = loop.inputs[divisor.arguments[0]].number;
    return !known || bits_of(*known, loop.compute) == 0;
  };
  return !is_floating_point(loop.compute) && std::ranges::any_of(steps, may_fail);
}

}  // namespace

int64_t bytes_of(const plugin::Loop& loop) {
  int64_t bytes = 0;
  const auto add = [&](const plugin::Argument& array) {
    if (array.number) return;
    int64_t count = 1;
    for (int64_t d = 0; d < loop.shape.rank(); ++d)
      count *= array.strides[d] == 0 ? 1 : loop.shape[d];
    bytes += count * itemsize(array.dtype);
  };
  std::ranges::for_each(loop.inputs, add);
  std::ranges::for_each(loop.outputs, add);
  return bytes;
}

bool is_small(const plugin::Loop& loop) {
  static const int64_t kMost = [] {
    const char* text = std::getenv("PLAIT_INTERPRETED_ELEMENTS");
    return text == nullptr ? 4096 : std::strtoll(text, nullptr, 10);
  }();
  return loop.shape.product() <= kMost;
}

Extents::Extents(const plugin::Loop& loop)
    : results(Dims(loop.shape.begin(), loop.shape.begin() + loop.kept).product()),
      length(loop.shape.product() / results) {
  int64_t most_reach = 0;
  for (const plugin::Argument& input : loop.inputs) {
    if (input.number || length == 1 || reach_of(loop, input) <= most_reach) continue;
    most_reach = reach_of(loop, input);
    is_contiguous = loop.kept == 0 || input.strides.back() < input.strides[loop.kept - 1];
  }
}

void run_loop(Context& context, const plugin::Loop& loop) {
  check_dtypes(context.queue().target(), loop);
  TensorView failures;
  if (may_divide_by_zero(loop)) {
    failures = context.scratch({}, DType::Int64);
    context.fill(failures, 0);
  }
  const bool is_done = is_small(loop) && !context.queue().is_capturing() &&
                       run_interpreted(context, loop, address_of(failures));
  static const bool kLogs = std::getenv("PLAIT_KERNEL_LOG") != nullptr;
  if (!is_done || kLogs) run_printed(context, loop, address_of(failures), is_done);
  PLAIT_CHECK(!failures.defined || context.read_integers(failures)[0] == 0,
              "ZeroDivisionError: integer division or remainder by zero");
}

void run_loops(Context& context, std::span<const plugin::Loop> loops) {
  Bundle bundle(context.queue());
  for (const plugin::Loop& loop : loops) {
    if (context.queue().target().has_plain_addresses() && loop.reducer == Reducer::None &&
        !may_divide_by_zero(loop)) {
      run_printed(context, loop, 0, false, &bundle);
    } else {
      run_loop(context, loop);
    }
  }
  bundle.finish();
}

}  // namespace plait::gpu
