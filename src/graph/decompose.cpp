#include <algorithm>
#include <utility>

#include "core/autocast_state.h"
#include "graph/passes.h"
#include "graph/recorder.h"
#include "plait/grad_mode.h"

namespace plait::graph {
namespace {

/// Thrown where a decomposition needs values, so that the kernel has to stay.
struct NeedsValues {};

/// Its sources are the node's defined inputs, in order.
std::optional<Recorded> trace_decomposition(const Ir& ir, const Node& node) {
  TensorList inputs;
  TensorList arguments;
  for (const Ref& ref : node.inputs) {
    inputs.emplace_back();
    if (!ref.defined()) continue;
    inputs.back() = placeholder(ref.layout, ref.dtype, ir.buffers[ref.buffer].device);
    arguments.push_back(inputs.back());
  }
  std::vector<Draw> draws;
  if (node.draw != kNone) {
    draws.push_back({default_generator(), *node.kernel->clone()->random_stream()});
  }
  const NoGrad no_grad;
  const AutocastPause same_dtypes;
  try {
    Recorder recorder(
        arguments, [](const std::string& /*reason*/) { throw NeedsValues(); }, draws);
    Refs results;
    for (const Tensor& result : node.kernel->decompose(inputs)) {
      results.push_back(recorder.result_for(result));
    }
    return results.empty() ? std::nullopt : recorder.take(std::move(results));
  } catch (const NeedsValues&) {
    return std::nullopt;
  }
}

/// Adds the nodes of `piece`, and copies from its results to the node's, which fusion removes.
void splice(Ir& ir, const Node& node, Recorded piece, const std::vector<std::string>& kept) {
  decompose(piece.ir, kept);
  Refs given = node.inputs;
  std::erase_if(given, [](const Ref& ref) { return !ref.defined(); });
  // For each of the piece's buffers, where it starts here.
  Refs starts(piece.ir.buffers.size());
  for (size_t i = 0; i < piece.sources.size(); ++i) {
    starts[piece.ir.inputs[i].buffer] = given[piece.sources[i]];
  }
  const auto move = [&](Ref& ref) {
    Ref& start = starts[ref.buffer];
    if (!start.defined()) start.buffer = ir.add(piece.ir.buffers[ref.buffer]);
    ref.buffer = start.buffer;
    ref.layout.offset += start.first_byte() / itemsize(ref.dtype);
  };
  for (Node& part : piece.ir.nodes) {
    each_ref(part, move);
    if (part.draw != kNone) part.draw = node.draw;
    ir.nodes.push_back(std::move(part));
  }
  for (size_t k = 0; k < node.outputs.size(); ++k) {
    const Ref& output = node.outputs[k];
    Ref& result = piece.ir.results[k];
    move(result);
    if (output.layout.numel() == 0) continue;
    ir.nodes.push_back({.name = "copy", .loop = Loop::copy(output, result)});
  }
}

}  // namespace

void decompose(Ir& ir, const std::vector<std::string>& kept) {
  for (Node& node : std::exchange(ir.nodes, {})) {
    const std::optional<KernelUse> use = node.kernel ? node.kernel->kernel_use() : std::nullopt;
    std::optional<Recorded> piece;
    if (use && std::ranges::count(kept, use->name) == 0) piece = trace_decomposition(ir, node);
    piece ? splice(ir, node, std::move(*piece), kept) : ir.nodes.push_back(std::move(node));
  }
  separate_overlaps(ir);
  verify(ir, "decompose");
}

}  // namespace plait::graph
