#include "graph/ir.h"

#include <algorithm>
#include <utility>

#include "core/copy.h"
#include "core/dispatch.h"

namespace plait::graph {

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
