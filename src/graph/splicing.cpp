#include "graph/splicing.h"

#include <algorithm>

namespace plait::graph {
namespace {

/// These keep a fused loop within the first-level cache and the prefetcher's streams, and the time
/// to build it constant.
constexpr size_t kMostInstructions = 128;
constexpr size_t kMostOperands = 16;

/// The instruction that gives what a store of `value` in `ref` and a load would, if there can be
/// one.
std::optional<int16_t> as_loaded(const Ir& ir, Loop& loop, int16_t value, const Ref& ref) {
  const Buffer& buffer = ir.buffers[ref.buffer];
  if (buffer.stops_fusion) return std::nullopt;
  const Opcode last = loop.program.instructions[value].opcode;
  if (ref.dtype == loop.compute || (ref.dtype == DType::Bool && is_comparison(last))) return value;
  if (!is_half(ref.dtype) || loop.compute != DType::Float32 ||
      !backend_of(buffer.device).rounds_to_halves()) {
    return std::nullopt;
  }
  const Opcode rounding = ref.dtype == DType::Float16 ? Opcode::ToFloat16 : Opcode::ToBFloat16;
  return last == rounding ? value : loop.program.emit({rounding, {value}});
}

}  // namespace

std::optional<Loop> reindexed(const Loop& loop, const Layout& from, const Layout& to) {
  if (from.addresses_same_elements(to)) return loop;
  if (from.offset != to.offset || from.numel() != to.numel() || !from.is_dense() ||
      !to.is_dense()) {
    return std::nullopt;
  }
  const Dims old_order = stride_order(from.strides);
  const Dims new_order = stride_order(to.strides);
  Dims undo = new_order;
  for (int64_t d = 0; d < new_order.rank(); ++d) undo[new_order[d]] = d;
  const Dims ordered_shape = to.permuted(new_order).shape;
  Loop result = loop;
  result.shape = to.shape;
  for (Refs* refs : {&result.inputs, &result.outputs}) {
    for (Ref& ref : *refs) {
      const std::optional<Layout> viewed = ref.layout.permuted(old_order).viewed_as(ordered_shape);
      if (!viewed) return std::nullopt;
      ref.layout = viewed->permuted(undo);
    }
  }
  return result;
}

const Ref* find_in_buffer(const Refs& refs, BufferId buffer) {
  const auto found = std::ranges::find(refs, buffer, &Ref::buffer);
  return found == refs.end() ? nullptr : &*found;
}

bool keeps_indices_apart(const Loop& writer, const Loop& other) {
  return std::ranges::all_of(writer.outputs, [&](const Ref& written) {
    const auto is_apart = [&](const Ref& ref) {
      return !ref.may_overlap(written) || ref.is_same(written);
    };
    return std::ranges::all_of(other.inputs, is_apart) &&
           std::ranges::all_of(other.outputs, is_apart);
  });
}

std::optional<Loop> spliced(const Ir& ir, Loop first, const Loop& second) {
  if (!keeps_indices_apart(first, second) || !keeps_indices_apart(second, first)) {
    return std::nullopt;
  }
  Program& program = first.program;
  const size_t stored = first.outputs.size();
  const auto place_of_output = [&](const Ref& ref) {
    return std::ranges::find_if(first.outputs, [&](const Ref& own) { return own.is_same(ref); }) -
           first.outputs.begin();
  };
  std::vector<int16_t> places;
  for (Instruction step : second.program.instructions) {
    if (step.opcode != Opcode::Input) {
      for (int a = 0; a < arity(step.opcode); ++a) step.arguments[a] = places[step.arguments[a]];
      places.push_back(program.emit(step));
      continue;
    }
    const Ref& ref = second.inputs[step.arguments[0]];
    const int64_t output = place_of_output(ref);
    if (output == std::ssize(first.outputs)) {
      places.push_back(first.load(ref));
      continue;
    }
    const std::optional<int16_t> value = as_loaded(ir, first, program.outputs[output], ref);
    if (!value) return std::nullopt;
    places.push_back(*value);
  }
  for (size_t k = 0; k < second.outputs.size(); ++k) {
    const int64_t output = place_of_output(second.outputs[k]);
    if (output == std::ssize(first.outputs)) {
      first.outputs.push_back(second.outputs[k]);
      program.outputs.push_back(0);
    }
    program.outputs[output] = places[second.program.outputs[k]];
  }
  first.reducer = second.reducer;
  if (first.reducer != Reducer::None) {
    const auto kept = static_cast<int64_t>(stored);
    std::rotate(first.outputs.begin(), first.outputs.begin() + kept, first.outputs.end());
    std::rotate(program.outputs.begin(), program.outputs.begin() + kept, program.outputs.end());
  }
  return first;
}

bool is_within_limits(const Loop& loop) {
  const auto streams = std::ranges::count_if(
      loop.inputs, [](const Ref& input) { return input.layout.extent() > 1; });
  return loop.program.instructions.size() <= kMostInstructions &&
         streams + loop.outputs.size() <= kMostOperands && loop.inputs.size() <= 2 * kMostOperands;
}

void drop_output(Loop& loop, size_t output) {
  loop.outputs.erase(loop.outputs.begin() + static_cast<int64_t>(output));
  loop.program.outputs.erase(loop.program.outputs.begin() + static_cast<int64_t>(output));
  loop.prune();
}

}  // namespace plait::graph
