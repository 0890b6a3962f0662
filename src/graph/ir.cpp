#include "graph/ir.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "core/copy.h"
#include "core/dispatch.h"

namespace plait::graph {
namespace {

/// Whether a loop that only casts can compute in its result's dtype, as the loops after it do.
bool only_widens(const Loop& loop) {
  return loop.program.instructions.size() == 1 && loop.inputs.size() == 1 &&
         loop.reducer == Reducer::None && loop.outputs.size() == 1 &&
         loop.compute == compute_dtype(loop.inputs[0].dtype) &&
         is_floating_point(loop.outputs[0].dtype) && !is_half(loop.outputs[0].dtype) &&
         (itemsize(loop.inputs[0].dtype) < 4 || loop.compute == DType::Float32);
}

}  // namespace

bool Loop::holds_exactly(double number, DType compute) {
  return is_floating_point(compute) || std::abs(number) < 0x1p53;
}

Loop Loop::of(const Program& program, DType compute, Reducer reducer, Refs inputs,
              std::span<const double> numbers, Refs outputs) {
  Loop loop{program, compute,           outputs[0].layout.shape,
            reducer, std::move(inputs), std::move(outputs)};
  if (reducer != Reducer::None) {
    loop.shape = {};
    for (const Ref& input : loop.inputs) {
      loop.shape = broadcast_shapes("sum", loop.shape, input.layout.shape);
    }
  }
  for (Instruction& step : loop.program.instructions) {
    if (step.opcode == Opcode::Input && !loop.inputs[step.arguments[0]].defined()) {
      step = {Opcode::Constant, {}, numbers[step.arguments[0]]};
    }
  }
  for (Ref& input : loop.inputs) input.layout = input.layout.broadcast_to(loop.shape);
  loop.prune();
  if (only_widens(loop)) loop.compute = loop.outputs[0].dtype;
  return loop;
}

Loop Loop::copy(const Ref& destination, const Ref& source) {
  return {identity_program(),
          compute_dtype(source.dtype),
          destination.layout.shape,
          Reducer::None,
          {source},
          {destination}};
}

int16_t Loop::load(const Ref& ref) {
  auto found = std::ranges::find_if(inputs, [&](const Ref& input) { return input.is_same(ref); });
  if (found == inputs.end()) found = inputs.insert(found, ref);
  return program.emit({Opcode::Input, {static_cast<int16_t>(found - inputs.begin())}});
}

void Loop::prune() {
  const std::vector<Instruction> steps = std::exchange(program.instructions, {});
  const Refs given = std::exchange(inputs, {});
  std::vector<bool> is_needed(steps.size());
  for (const int16_t output : program.outputs) is_needed[output] = true;
  for (size_t i = steps.size(); i-- > 0;) {
    for (int a = 0; is_needed[i] && a < arity(steps[i].opcode); ++a) {
      is_needed[steps[i].arguments[a]] = true;
    }
  }
  std::vector<int16_t> places(steps.size());
  for (size_t i = 0; i < steps.size(); ++i) {
    if (!is_needed[i]) continue;
    Instruction step = steps[i];
    for (int a = 0; a < arity(step.opcode); ++a) step.arguments[a] = places[step.arguments[a]];
    if (step.opcode == Opcode::Input) {
      places[i] = load(given[step.arguments[0]]);
    } else {
      places[i] = static_cast<int16_t>(program.instructions.size());
      program.instructions.push_back(step);
    }
  }
  for (int16_t& output : program.outputs) output = places[output];
}

BufferId Ir::add(Buffer buffer) {
  buffers.push_back(std::move(buffer));
  return static_cast<BufferId>(buffers.size() - 1);
}

Ref Ir::add_like(const Ref& model) {
  const Layout& layout = model.layout;
  const BufferId buffer = add({.bytes = layout.numel() * itemsize(model.dtype),
                               .device = buffers[model.buffer].device,
                               .shape = layout.shape,
                               .dtype = model.dtype});
  return {buffer, model.dtype, Layout::dense_like(layout.shape, layout.strides)};
}

bool can_be_joined(const Ir& ir, const Node& node) {
  bool can = !node.loop || !is_wide_unsigned(node.loop->compute);
  each_ref(node, [&](const Ref& ref) {
    const Device device = ir.buffers[ref.buffer].device;
    can = can && device.is_accelerator() && !is_wide_unsigned(ref.dtype) &&
          backend_of(device).joins_loops();
  });
  return can;
}

std::vector<int32_t> count_writes(const Ir& ir) {
  std::vector<int32_t> counts(ir.buffers.size());
  for (const Node& node : ir.nodes) each_write(node, [&](const Ref& ref) { ++counts[ref.buffer]; });
  return counts;
}

std::vector<bool> holds_result(const Ir& ir) {
  std::vector<bool> flags(ir.buffers.size());
  for (const Ref& result : ir.results) {
    if (result.defined()) flags[result.buffer] = true;
  }
  return flags;
}

}  // namespace plait::graph
