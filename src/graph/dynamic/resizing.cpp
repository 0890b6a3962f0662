#include "graph/dynamic/resizing.h"

#include <utility>

#include <fmt/format.h>

#include "graph/ir_description.h"

namespace plait::graph {
namespace {

constexpr const char* kOp = "trace with dynamic sizes";

/// What a script does beside running its graph. As text, it has to be the same at all sizes.
std::string outline_of(const Script& script) {
  std::string text = fmt::format("{} {}", script.draws.size(), fmt::join(script.returned, ","));
  for (const Script::Output& output : script.outputs) {
    text += fmt::format(" {}:{}", static_cast<int>(output.kind), output.index);
  }
  for (const Script::Effect& effect : script.effects) {
    text += fmt::format(" {}:{}:{}:{}", effect.source, effect.data.value_or(-1),
                        effect.grad.value_or(-1), effect.requires_grad.value_or(false));
  }
  return text;
}

}  // namespace

Checkpoint describe_script(const Script& script) {
  Checkpoint::List held;
  for (const size_t place : script.forward.sources) {
    const Source& source = script.sources[place];
    held.emplace_back(fmt::format("{} {} {} {}", place, static_cast<int>(source.kind), source.index,
                                  fmt::ptr(source.tensor.shared_impl().get())));
  }
  return Checkpoint::Dict{
      {"forward", describe_ir(script.forward.ir, kOp)},
      {"backward",
       script.backward ? describe_ir(script.backward->graph.recorded.ir, kOp) : Checkpoint()},
      {"held", std::move(held)},
      {"outline", outline_of(script)}};
}

Script resized(Script script, const Checkpoint& described, const Variables& variables,
               const Sizes& sizes) {
  Recorded& forward = script.forward;
  resize_ir(forward.ir, described.at("forward"));
  if (script.backward) {
    Backward backward = script.backward->graph;
    resize_ir(backward.recorded.ir, described.at("backward"));
    script.backward =
        std::make_shared<CompiledBackward>(std::move(backward), script.backward->workspace);
  }
  for (Source& source : script.sources) {
    if (source.kind != Source::Kind::Argument) continue;
    Signature& signature = source.signature;
    signature.shape =
        variables.shape_at(sizes, static_cast<int64_t>(source.index), signature.shape);
    signature.strides = Layout::contiguous(signature.shape).strides;
  }
  for (size_t i = 0; i < forward.sources.size(); ++i) {
    script.sources[forward.sources[i]].signature.strides = forward.ir.inputs[i].layout.strides;
  }
  return script;
}

}  // namespace plait::graph
