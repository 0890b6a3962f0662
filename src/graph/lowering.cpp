// Kernels, or parts of them, become loops, which fuse with their neighbours.

#include <utility>

#include "core/dispatch.h"
#include "core/expression.h"
#include "graph/passes.h"
#include "ops/attributes/join.h"

namespace plait::graph {
namespace {

/// A vector as an array of `shape`, in which it runs along `dim`.
Ref along(Ref vector, const Dims& shape, int64_t dim) {
  Dims strides = Dims::filled(shape.size(), 0);
  strides[dim] = vector.layout.strides[0];
  vector.layout = {shape, strides, vector.layout.offset};
  return vector;
}

std::vector<KernelLoop> loops_for(const KernelUse& use, const Node& node, bool is_joined) {
  SmallVector<TensorView, 8> inputs;
  for (const Ref& ref : node.inputs) {
    inputs.push_back(ref.defined() ? TensorView(nullptr, ref.dtype, ref.layout) : TensorView());
  }
  if (!is_joined) return use.type->as_loops(use.attributes, inputs);
  std::optional<KernelLoop> loop = use.type->as_device_loop(use.attributes, inputs);
  return loop ? std::vector{std::move(*loop)} : std::vector<KernelLoop>();
}

void add_loops(Ir& ir, const Node& node, const std::vector<KernelLoop>& steps) {
  Refs operands = node.inputs;
  for (const KernelLoop& step : steps) {
    const Ref model = operands[step.like];
    const Dims& shape = model.layout.shape;
    Loop loop{step.program, compute_dtype(node.outputs[0].dtype), shape};
    loop.outputs = &step == &steps.back() ? node.outputs : Refs{ir.add_like(model)};
    for (const auto& [operand, dim] : step.inputs) {
      const Ref& input = operands[operand];
      loop.inputs.push_back(dim && input.defined() ? along(input, shape, *dim) : input);
    }
    operands.push_back(loop.outputs[0]);
    if (step.sums_along) {
      loop.reducer = Reducer::Sum;
      Dims kept = Dims::filled(shape.size(), 1);
      kept[*step.sums_along] = shape[*step.sums_along];
      for (Ref& total : loop.outputs) total = along(total, kept, *step.sums_along);
    }
    loop.prune();
    ir.nodes.push_back({.name = node.name, .loop = std::move(loop)});
  }
}

void add_with_bias_apart(Ir& ir, Node node, size_t input) {
  static const Expr kSum = Expr::input(0) + Expr::input(1);
  const Ref result = node.outputs[0];
  const Dims& shape = result.layout.shape;
  const Ref bias = along(std::exchange(node.inputs[input], {}), shape, 1);
  Buffer buffer = ir.buffers[result.buffer];
  buffer.stops_fusion = false;
  buffer.format.reset();
  node.outputs[0].buffer = ir.add(std::move(buffer));
  const Loop sum{to_program({&kSum, 1}), compute_dtype(result.dtype), shape,
                 Reducer::None,          {node.outputs[0], bias},     {result}};
  ir.nodes.push_back(std::move(node));
  ir.nodes.push_back({.name = "add", .loop = sum});
}

void add_copies(Ir& ir, const Node& node, int64_t dim) {
  int64_t start = 0;
  for (const Ref& input : node.inputs) {
    Ref part = node.outputs[0];
    part.layout = part.layout.narrowed(dim, start, input.layout.shape[dim]);
    start += input.layout.shape[dim];
    if (input.layout.numel() > 0)
      ir.nodes.push_back({.name = node.name, .loop = Loop::copy(part, input)});
  }
}

}  // namespace

void lower_to_loops(Ir& ir) {
  for (Node& node : std::exchange(ir.nodes, {})) {
    const std::optional<KernelUse> use = node.kernel ? node.kernel->kernel_use() : std::nullopt;
    const bool is_joined = use && can_be_joined(ir, node) && node.outputs[0].layout.numel() > 0;
    const std::vector<KernelLoop> steps =
        use ? loops_for(*use, node, is_joined) : std::vector<KernelLoop>();
    const std::optional<size_t> bias = node.traits().channel_bias;
    if (!steps.empty()) {
      add_loops(ir, node, steps);
    } else if (is_joined && bias && node.inputs[*bias].defined() &&
               ir.buffers[node.outputs[0].buffer].kind == Buffer::Kind::Temporary) {
      add_with_bias_apart(ir, std::move(node), *bias);
    } else if (is_joined && use->name == CatAttributes::kName) {
      add_copies(ir, node, static_cast<const CatAttributes*>(use->attributes)->dim);
    } else {
      ir.nodes.push_back(std::move(node));
    }
  }
}

}  // namespace plait::graph
