#include "backends/gpu/loops.h"

#include <algorithm>
#include <cstdlib>

#include "backends/gpu/kernels.h"
#include "core/check.h"
#include "core/plain_loop.h"

namespace plait::gpu {
namespace {

int64_t most_interpreted_elements() {
  static const int64_t kMost = [] {
    const char* text = std::getenv("PLAIT_INTERPRETED_ELEMENTS");
    return text == nullptr ? 4096 : std::strtoll(text, nullptr, 10);
  }();
  return kMost;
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
  TensorView failures;
  if (may_divide_by_zero(loop)) {
    failures = context.scratch({}, DType::Int64);
    context.fill(failures, 0);
  }
  const bool is_done = loop.shape.product() <= most_interpreted_elements() &&
                       run_interpreted(context, loop, address_of(failures));
  static const bool kLogs = std::getenv("PLAIT_KERNEL_LOG") != nullptr;
  if (!is_done || kLogs) run_printed(context, loop, address_of(failures), is_done);
  PLAIT_CHECK(!failures.defined || context.read_integers(failures)[0] == 0,
              "ZeroDivisionError: integer division or remainder by zero");
}

}  // namespace plait::gpu
