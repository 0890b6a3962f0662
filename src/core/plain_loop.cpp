#include "core/plain_loop.h"

#include <algorithm>
#include <tuple>

#include "core/copy.h"

namespace plait {
namespace {

plugin::Argument argument_for(const TensorView& view) {
  return {.address = address_of(view), .dtype = view.dtype};
}

int64_t stride_along(const TensorView& view, const Dims& shape, int64_t dim) {
  const int64_t own = dim - (shape.rank() - view.rank());
  return own < 0 || view.shape[own] == 1 ? 0 : view.strides[own];
}

}  // namespace

void with_plain_loop(const ProgramCall& call, FunctionRef<void(const plugin::Loop&)> run) {
  const TensorView& first = call.outputs[0];
  if (first.numel() == 0) return;
  if (call.shape.product() == 0) {
    const ProgramInput identity{nullptr, call.reducer == Reducer::Product ? 1 : 0};
    for (const TensorView& output : call.outputs) {
      with_plain_loop(
          {identity_program(), call.compute, output.shape, {&identity, 1}, {&output, 1}}, run);
    }
    return;
  }

  plugin::Loop loop{call.program, call.compute, call.reducer};
  loop.inputs.resize(call.inputs.size());
  loop.outputs.resize(call.outputs.size());
  SmallVector<std::pair<const TensorView*, Dims*>, 8> arrays;
  // A reduction follows its largest input through memory, and any other loop its first output.
  const TensorView* leader = &first;
  int64_t most_reach = 0;
  for (size_t i = 0; i < call.inputs.size(); ++i) {
    const ProgramInput& input = call.inputs[i];
    if (input.tensor == nullptr || !call.program.reads(static_cast<int>(i))) {
      loop.inputs[i].number = input.number;
      continue;
    }
    loop.inputs[i] = argument_for(*input.tensor);
    arrays.emplace_back(input.tensor, &loop.inputs[i].strides);
    if (call.reducer != Reducer::None && input.tensor->extent() > most_reach) {
      leader = input.tensor;
      most_reach = leader->extent();
    }
  }
  for (size_t i = 0; i < call.outputs.size(); ++i) {
    loop.outputs[i] = argument_for(call.outputs[i]);
    arrays.emplace_back(&call.outputs[i], &loop.outputs[i].strides);
  }

  const auto is_reduced = [&](int64_t dim) {
    return call.reducer != Reducer::None && first.shape[dim] == 1;
  };
  Dims order;
  for (int64_t dim = 0; dim < call.shape.rank(); ++dim) {
    if (call.shape[dim] != 1) order.push_back(dim);
  }
  std::ranges::sort(order, {}, [&](int64_t dim) {
    return std::tuple(is_reduced(dim), -stride_along(*leader, call.shape, dim), dim);
  });
  for (size_t i = 0; i < order.size(); ++i) {
    const int64_t dim = order[i];
    const int64_t size = call.shape[dim];
    const bool merges =
        i > 0 && is_reduced(dim) == is_reduced(order[i - 1]) &&
        std::ranges::all_of(arrays, [&](const auto& array) {
          return array.second->back() == size * stride_along(*array.first, call.shape, dim);
        });
    if (!merges) {
      loop.shape.push_back(1);
      if (!is_reduced(dim)) ++loop.kept;
    }
    loop.shape.back() *= size;
    for (const auto& [view, strides] : arrays) {
      strides->resize(loop.shape.size());
      strides->back() = stride_along(*view, call.shape, dim);
    }
  }
  run(loop);
}

}  // namespace plait
