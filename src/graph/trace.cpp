#include "graph/trace.h"

#include <algorithm>
#include <utility>

#include "graph/passes.h"
#include "plait/grad_mode.h"
#include "plait/ops/creation.h"

namespace plait::graph {
namespace {

using Tensors = std::vector<Tensor>;
using Kind = Script::Output::Kind;

std::string label(const Source& source) {
  if (source.kind == Source::Kind::Gradient) return "a .grad that the graph reads";
  return source.name.empty() ? "a tensor that the function holds" : "'" + source.name + "'";
}

/// Undefined if it is not to be had.
Tensor fetch(const Source& source, TensorSpan arguments, const Tensors& earlier) {
  switch (source.kind) {
    case Source::Kind::Argument:
      return arguments[source.index];
    case Source::Kind::Captured:
      return source.tensor;
    case Source::Kind::Gradient:
      return earlier[source.index].impl().history.grad;
    default:
      Tensor numbers = empty(source.signature.shape, {DType::Float64, Device()});
      const std::span values(numbers.data_ptr_briefly<double>(), numbers.numel());
      return source.read(values) ? numbers : Tensor();
  }
}

}  // namespace

Trace::Trace(Script script, std::shared_ptr<Workspace> workspace)
    : script_(std::move(script)), workspace_(std::move(workspace)) {
  for (const Source& source : script_.sources) {
    if (source.kind == Source::Kind::Captured) captured_.insert(&source.tensor.impl());
  }
}

std::optional<std::string> Trace::find_mismatch(const Source& source, const Tensor& tensor) const {
  if (!tensor.defined()) {
    return source.kind == Source::Kind::Numbers
               ? "expected the optimizer that was traced, with the same options switched on"
               : "expected " + label(source) + ", but got None";
  }
  const Signature& traced = source.signature;
  const Layout& layout = tensor.impl().layout;
  if (script_.depends_on_offsets && layout.offset != source.offset) {
    return fmt::format("expected {} at storage offset {}, but got {}", label(source), source.offset,
                       layout.offset);
  }
  const bool is_argument = source.kind == Source::Kind::Argument;
  if (is_argument && !script_.effects.empty() && captured_.contains(&tensor.impl())) {
    return fmt::format("expected {} to be no tensor that the function also holds", label(source));
  }
  if (layout.shape != traced.shape || tensor.dtype() != traced.dtype ||
      tensor.device() != traced.device) {
    return fmt::format(
        "expected {} to be a {} tensor of shape {} on {}, but got a {} tensor of shape {} on {}",
        label(source), traced.dtype, traced.shape, traced.device, tensor.dtype(), layout.shape,
        tensor.device());
  }
  if (layout.strides != traced.strides && !Layout{traced.shape, traced.strides}.is_dense()) {
    return fmt::format("expected {} to have strides {}, but got {}", label(source), traced.strides,
                       layout.strides);
  }
  if (is_argument && is_grad_enabled() && tensor.requires_grad() && !traced.requires_grad) {
    return fmt::format(
        "expected {} to require no gradient, as when it was traced; detach it, or trace with one "
        "that does",
        label(source));
  }
  if (source.kind == Source::Kind::Captured && tensor.requires_grad() != traced.requires_grad &&
      depends_on_requires_grad(source, tensor)) {
    return fmt::format(
        "expected a weight of shape {} to have requires_grad={}, as when it was traced; trace the "
        "function again",
        traced.shape, traced.requires_grad ? "True" : "False");
  }
  return std::nullopt;
}

bool Trace::depends_on_requires_grad(const Source& source, const Tensor& tensor) const {
  const auto sets_it = [&](const Script::Effect& effect) {
    return &script_.sources[effect.source] == &source && effect.requires_grad;
  };
  if (std::ranges::any_of(script_.effects, sets_it)) return false;
  // A backward pass after the run skips a frozen weight by itself. One within the graph does not.
  return std::ranges::any_of(script_.effects, &Script::Effect::sets_grad) ||
         (tensor.requires_grad() && is_grad_enabled());
}

Trace::Binding Trace::bind(TensorSpan arguments) const {
  Binding binding;
  Tensors& sources = binding.sources;
  sources.reserve(script_.sources.size());
  for (const Source& source : script_.sources) {
    sources.push_back(fetch(source, arguments, sources));
    if (auto mismatch = find_mismatch(source, sources.back())) return {.mismatch = mismatch};
  }
  for (size_t i = 0; i < sources.size(); ++i) {
    const Source& source = script_.sources[i];
    const Tensor& grad = sources[i].impl().history.grad;
    if (source.reads_grad &&
        !(source.gradient ? grad.is_same(sources[*source.gradient]) : !grad.defined())) {
      return {.mismatch = fmt::format("expected the .grad of {} to be {}, as when it was traced",
                                      label(source), source.gradient ? "the same" : "None")};
    }
  }
  const Recorded& forward = script_.forward;
  binding.inputs.reserve(forward.sources.size());
  for (size_t i = 0; i < forward.sources.size(); ++i) {
    const Source& source = script_.sources[forward.sources[i]];
    const Layout& layout = binding.inputs.emplace_back(sources[forward.sources[i]]).impl().layout;
    if (forward.is_written[i] && layout.strides != source.signature.strides &&
        layout.repeats_elements()) {
      return {.mismatch = fmt::format("expected {}, which is written, to have distinct elements",
                                      label(source))};
    }
  }
  if (find_overlaps(binding.inputs, forward.is_written) != forward.overlaps) {
    return {.mismatch =
                "expected the tensors that are written to share memory only as when traced"};
  }
  return binding;
}

Variants::Key Trace::needed_results(const std::vector<bool>& wanted, bool differentiates) const {
  Variants::Key needed(script_.forward.ir.results.size(), wanted.empty());
  std::fill(needed.end() - static_cast<int64_t>(script_.saved), needed.end(), differentiates);
  if (wanted.empty()) return needed;
  const auto need = [&](std::optional<size_t> place) {
    if (place && script_.outputs[*place].kind != Kind::Source)
      needed[script_.outputs[*place].index] = true;
  };
  for (size_t i = 0; i < wanted.size(); ++i) {
    if (wanted[i]) need(script_.returned[i]);
  }
  for (const Script::Effect& effect : script_.effects) {
    need(effect.data);
    need(effect.grad);
  }
  for (size_t place = 0; differentiates && place < script_.outputs.size(); ++place) {
    if (script_.outputs[place].kind == Kind::Differentiable) need(place);
  }
  return needed;
}

std::shared_ptr<const Executable> Trace::executable_for(const Variants::Key& needed) const {
  return variants_.find(script_.forward.ir, needed, [&](Ir& ir) {
    for (size_t i = 0; i < needed.size(); ++i) {
      if (!needed[i]) ir.results[i] = {};
    }
  });
}

std::shared_ptr<const Executable> Trace::executable() const {
  return executable_for(needed_results({}, false));
}

const Tensor& Trace::output(size_t place, const Tensors& sources, const Tensors& results) const {
  const Script::Output& output = script_.outputs[place];
  return (output.kind == Kind::Source ? sources : results)[output.index];
}

Tensors Trace::run(Binding binding, const std::vector<bool>& wanted) const {
  const Tensors& sources = binding.sources;
  const auto executable =
      executable_for(needed_results(wanted, script_.backward && is_grad_enabled()));
  std::vector<RandomStream> streams;
  streams.reserve(script_.draws.size());
  for (const Draw& draw : script_.draws) streams.push_back(draw.generator.next_stream());
  // The old gradients make room for the new, as `zero_grad` does.
  for (const Script::Effect& effect : script_.effects) {
    if (effect.sets_grad && !script_.sources[effect.source].reads_grad)
      sources[effect.source].set_grad({});
  }

  Tensors results = executable->run(binding.inputs, streams, *workspace_);
  for (const Script::Effect& effect : script_.effects) {
    const Tensor& source = sources[effect.source];
    if (effect.data) source.set_data(output(*effect.data, sources, results));
    if (effect.requires_grad) source.requires_grad_(*effect.requires_grad);
    if (effect.sets_grad)
      source.set_grad(effect.grad ? output(*effect.grad, sources, results) : Tensor());
  }
  return deliver(sources, std::move(results), std::move(streams));
}

Tensors Trace::deliver(const Tensors& sources, Tensors results,
                       std::vector<RandomStream> streams) const {
  Tensors differentiable;
  for (const Script::Output& output : script_.outputs) {
    if (output.kind == Kind::Source || !results[output.index].defined()) continue;
    const Tensor& result = results[output.index];
    if (output.kind == Kind::Leaf) result.requires_grad_();
    if (!is_grad_enabled()) continue;
    if (output.kind == Kind::Failing) attach_failure(result, output.failure);
    if (output.kind == Kind::Differentiable) differentiable.push_back(result);
  }
  if (!differentiable.empty()) {
    Tensors inputs;
    for (const size_t source : script_.backward->graph.sources) inputs.push_back(sources[source]);
    const Tensors attached = attach(
        script_.backward, std::move(differentiable), inputs,
        {results.end() - static_cast<int64_t>(script_.saved), results.end()}, std::move(streams));
    auto next = attached.begin();
    for (const Script::Output& output : script_.outputs) {
      if (output.kind == Kind::Differentiable) results[output.index] = *next++;
    }
  }
  Tensors returned;
  returned.reserve(script_.returned.size());
  for (const size_t place : script_.returned) returned.push_back(output(place, sources, results));
  return returned;
}

std::shared_ptr<Trace> Trace::decomposed() const {
  Script script = script_;
  auto workspace = std::make_shared<Workspace>();
  decompose(script.forward.ir);
  if (script.backward) {
    script.backward = std::make_shared<CompiledBackward>(script.backward->graph, workspace);
    decompose(script.backward->graph.recorded.ir);
  }
  return std::make_shared<Trace>(std::move(script), std::move(workspace));
}

}  // namespace plait::graph
