#include "graph/capture.h"

#include <algorithm>
#include <utility>

#include "core/split.h"
#include "ops/creation/copy.h"

namespace plait::graph {
namespace {

using Kind = Script::Output::Kind;

std::shared_ptr<const std::string> spent_message() {
  return std::make_shared<std::string>(
      "CompiledFunctionBackward: Trying to backward through the graph a second time; the function "
      "has already run this result's backward pass");
}

}  // namespace

Capture::Capture(Recorder::Mode mode, TensorSpan arguments, Recorder::Complaint complaint,
                 std::shared_ptr<Workspace> workspace)
    : mode_(mode),
      workspace_(std::move(workspace)),
      recorder_(mode, arguments, std::move(complaint)) {}

size_t Capture::add_output(const Tensor& tensor) {
  const auto [known, is_new] = places_.try_emplace(&tensor.impl(), script_.outputs.size());
  if (!is_new) return known->second;
  recorder_.touch(tensor);
  if (const std::optional<size_t> root = recorder_.root_index(tensor)) {
    script_.outputs.push_back({Kind::Source, *root});
    return known->second;
  }
  Kind kind = Kind::Plain;
  if (tensor.requires_grad()) kind = tensor.is_leaf() ? Kind::Leaf : Kind::Differentiable;
  if (tensor.impl().history.grad.defined()) {
    recorder_.interrupt("returns a new tensor that has a .grad");
  }
  script_.outputs.push_back({kind, results_.size()});
  results_.push_back(tensor);
  return known->second;
}

void Capture::add_effects() {
  // Outputs can add roots.
  for (size_t i = 0; i < recorder_.roots().size(); ++i) {
    const Recorder::Root root = recorder_.roots()[i];
    const Signature& before = root.source.signature;
    const Signature after = Signature::of(root.handle);
    if (after.is_leaf != before.is_leaf || root.handle.impl().history.revision != root.revision) {
      recorder_.interrupt("changes the gradient history of a tensor from outside");
    }
    if (after.hooks != before.hooks) recorder_.interrupt("adds a hook to a tensor from outside");
    Script::Effect effect{.source = i, .sets_grad = root.writes_grad};
    if (root.has_moved()) {
      const Tensor data = root.handle.detach();
      recorder_.alias(root.handle, data);
      effect.data = add_output(data);
    }
    if (after.requires_grad != before.requires_grad) effect.requires_grad = after.requires_grad;
    if (const Tensor& grad = root.handle.impl().history.grad; root.writes_grad && grad.defined()) {
      if (grad.requires_grad()) recorder_.interrupt("leaves a .grad that requires a gradient");
      effect.grad = add_output(grad);
    }
    if (effect.sets_grad || effect.data || effect.requires_grad) script_.effects.push_back(effect);
  }
}

void Capture::add_backward() {
  std::vector<Script::Output*> outputs;
  std::vector<Tensor> tensors;
  for (Script::Output& output : script_.outputs) {
    if (output.kind != Kind::Differentiable) continue;
    outputs.push_back(&output);
    tensors.push_back(results_[output.index]);
  }
  const std::vector<bool> spent = find_spent(recorder_, tensors);
  for (size_t i = spent.size(); i-- > 0;) {
    if (!spent[i]) continue;
    *outputs[i] = {Kind::Failing, outputs[i]->index, spent_message()};
    outputs.erase(outputs.begin() + static_cast<int64_t>(i));
    tensors.erase(tensors.begin() + static_cast<int64_t>(i));
  }
  if (tensors.empty()) return;

  TracedBackward traced;
  if (std::ranges::count(script_.outputs, Kind::Leaf, &Script::Output::kind) > 0) {
    traced.obstacle = "returns a new leaf that requires a gradient beside results that may use it";
  } else if (!modes_.gradients) {
    traced.obstacle = "turns gradients on for its results";
  } else {
    traced = trace_backward(recorder_, tensors);
  }
  if (traced.backward) {
    script_.backward = std::make_shared<CompiledBackward>(std::move(*traced.backward), workspace_);
    script_.saved = traced.saved.size();
    results_.insert(results_.end(), traced.saved.begin(), traced.saved.end());
    return;
  }
  // A step that retains its graph still returns its loss only to be read.
  const bool is_step = recorder_.has_run_backward() && traced.has_failed;
  if (mode_ == Recorder::Mode::Run && !is_step) return recorder_.interrupt(traced.obstacle);
  const auto message = std::make_shared<std::string>(
      "backward: cannot go through the result of this graph, whose function " + traced.obstacle);
  for (Script::Output* output : outputs) *output = {Kind::Failing, output->index, message};
}

std::vector<Tensor> Capture::finish(const std::vector<Tensor>& returned) {
  recorder_.stop();
  const TracePause own_work;
  if (Modes::current() != modes_) {
    recorder_.interrupt("leaves the gradient mode, autocast or the default dtype changed");
  }
  if (recorder_.interruption()) return returned;
  PLAIT_CHECK_AS(NotImplementedError, std::ranges::none_of(returned, is_split_tensor),
                 "compile: expected no split tensor as a result; return its tile");
  for (const Tensor& tensor : returned) script_.returned.push_back(add_output(tensor));
  add_effects();
  if (!recorder_.interruption()) add_backward();
  const std::vector<Tensor> results = std::exchange(results_, {});
  Refs refs;
  for (const Tensor& result : results) refs.push_back(recorder_.result_for(result));
  std::optional<Recorded> forward = recorder_.take(std::move(refs));
  if (!forward) return returned;

  script_.forward = std::move(*forward);
  script_.draws = recorder_.draws();
  script_.watches = recorder_.watches();
  script_.depends_on_offsets = recorder_.depends_on_offsets();
  std::vector<Tensor> sources;
  for (const Recorder::Root& root : recorder_.roots()) {
    script_.sources.push_back(root.source);
    sources.push_back(root.handle);
  }
  std::vector<Tensor> fresh;
  fresh.reserve(results.size());
  for (const Tensor& result : results) fresh.push_back(result.detach());
  for (const Script::Effect& effect : script_.effects) {
    if (!effect.grad) continue;
    const Script::Output& grad = script_.outputs[*effect.grad];
    if (grad.kind != Kind::Source) sources[effect.source].set_grad(fresh[grad.index]);
  }
  std::vector<RandomStream> streams;
  for (const Draw& draw : script_.draws) streams.push_back(draw.stream);
  trace_ = std::make_shared<Trace>(std::move(script_), workspace_);
  return trace_->deliver(sources, std::move(fresh), std::move(streams));
}

std::vector<Tensor> Capture::escaped() const { return recorder_.survivors(); }

Tensor stand_in_for(const Tensor& example, Device device) {
  const Tensor stand_in =
      placeholder(layout_like("trace", example, MemoryFormat::Preserve), example.dtype(),
                  example.device().is_meta() ? device : example.device());
  return stand_in.requires_grad_(example.requires_grad());
}

void check_no_new_state(Capture& capture) {
  for (const Tensor& tensor : capture.escaped()) {
    PLAIT_CHECK(!capture.recorder().skipped_update_of(tensor),
                "trace: the function makes a tensor of shape {} on its first call, and then keeps "
                "and updates it; call it once before tracing it",
                tensor.shape());
  }
}

}  // namespace plait::graph
