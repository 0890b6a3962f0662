#include "graph/capture.h"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>
#include <utility>

#include "core/host.h"
#include "core/marker.h"
#include "core/split.h"
#include "ops/creation/copy.h"
#include "plait/autocast.h"
#include "plait/grad_mode.h"

namespace plait::graph {
namespace {

using Kind = Script::Output::Kind;

std::shared_ptr<const std::string> spent_message() {
  return std::make_shared<std::string>(
      "CompiledFunctionBackward: Trying to backward through the graph a second time; the function "
      "has already run this result's backward pass");
}

/// This thread's settings that change what ops do.
struct Modes {
  bool gradients;
  bool inference;
  std::optional<DType> autocast;
  DType default_dtype;
  std::optional<std::pair<DeviceType, DType>> accelerator_autocast{};

  static Modes current();

  friend bool operator==(const Modes&, const Modes&) = default;
};

Modes Modes::current() {
  const AutocastState autocast = autocast_state();
  Modes modes{is_grad_enabled(), is_inference_mode_enabled(),
              autocast.enabled ? std::optional(autocast.dtype) : std::nullopt, get_default_dtype()};
  if (autocast.accelerator) {
    modes.accelerator_autocast.emplace(*autocast.accelerator, autocast.accelerator_dtype);
  }
  return modes;
}

[[noreturn]] void refuse(const std::string& reason) {
  const std::string place = host().call_site();
  fail("trace: the function {}{}", reason, place.empty() ? "" : " (" + place + ")");
}

/// Makes a Script of one call. The function is called between the constructor and `finish`.
class Capture {
 public:
  explicit Capture(TensorSpan arguments) : recorder_(arguments, refuse) {}

  /// Takes what the function returned.
  Script finish(const std::vector<Tensor>& returned);
  /// Throws if the function left state behind that its graph would start from anew in each run. Ask
  /// once nothing holds what it returned.
  void check_no_new_state() const;
  /// Makes it an error to read what the function left behind in memory that nothing has written.
  void withhold_unset_memory() const;

 private:
  size_t add_output(const Tensor& tensor);
  void add_effects();
  void add_backward();

  Modes modes_ = Modes::current();
  Recorder recorder_;
  Script script_;
  /// The graph's results as the traced call made them.
  std::vector<Tensor> results_;
  std::unordered_map<const TensorImpl*, size_t> places_;
};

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
    script_.backward = std::make_shared<CompiledBackward>(std::move(*traced.backward),
                                                          std::make_shared<Workspace>());
    script_.saved = traced.saved.size();
    results_.insert(results_.end(), traced.saved.begin(), traced.saved.end());
    return;
  }
  const auto message = std::make_shared<std::string>(
      "backward: cannot go through the result of this graph, whose function " + traced.obstacle);
  for (Script::Output* output : outputs) *output = {Kind::Failing, output->index, message};
}

Script Capture::finish(const std::vector<Tensor>& returned) {
  recorder_.stop();
  const TracePause own_work;
  if (Modes::current() != modes_) {
    recorder_.interrupt("leaves the gradient mode, autocast or the default dtype changed");
  }
  if (const std::optional<std::string>& caught = recorder_.interruption()) refuse(*caught);
  PLAIT_CHECK_AS(NotImplementedError, std::ranges::none_of(returned, is_split_tensor),
                 "trace: expected no split tensor as a result; return its tile");
  for (const Tensor& tensor : returned) script_.returned.push_back(add_output(tensor));
  add_effects();
  add_backward();
  Refs refs;
  for (const Tensor& result : std::exchange(results_, {})) {
    refs.push_back(recorder_.result_for(result));
  }
  script_.forward = recorder_.take(std::move(refs)).value();
  script_.draws = recorder_.draws();
  script_.depends_on_offsets = recorder_.depends_on_offsets();
  for (const Recorder::Root& root : recorder_.roots()) script_.sources.push_back(root.source);
  return std::move(script_);
}

void Capture::check_no_new_state() const {
  // Each run leaves new gradients.
  std::unordered_set<const Storage*> gradients;
  for (const Recorder::Root& root : recorder_.roots()) {
    const Tensor& grad = root.handle.impl().history.grad;
    if (grad.defined()) gradients.insert(grad.impl().storage.get());
  }
  for (const Tensor& tensor : recorder_.survivors()) {
    PLAIT_CHECK(
        !recorder_.skipped_update_of(tensor) || gradients.contains(tensor.impl().storage.get()),
        "trace: the function makes a tensor of shape {} on its first call, and then keeps "
        "and updates it; call it once before tracing it",
        tensor.shape());
  }
}

void Capture::withhold_unset_memory() const {
  for (const Tensor& tensor : recorder_.survivors()) {
    if (!recorder_.is_unset(tensor)) continue;
    std::shared_ptr<Storage>& storage = tensor.impl().storage;
    storage = std::make_shared<Storage>(
        Memory(storage->bytes(), storage->device(), Backing::Placeholder));
  }
}

Tensor stand_in_for(const Tensor& example, Device device) {
  const Tensor stand_in =
      placeholder(layout_like("trace", example, MemoryFormat::Preserve), example.dtype(),
                  example.device().is_meta() ? device : example.device());
  if (Marker* marker = active_marker) marker->alias(example, stand_in);
  return stand_in.requires_grad_(example.requires_grad());
}

}  // namespace

Script capture(const TensorFunction& function, const std::vector<Tensor>& examples, Device device,
               const StateDict& weights) {
  interrupt_trace("traces a function");
  std::vector<Tensor> arguments;
  arguments.reserve(examples.size());
  for (const Tensor& example : examples) arguments.push_back(stand_in_for(example, device));
  Capture call(arguments);
  Script script = call.finish(function(arguments));
  call.withhold_unset_memory();
  call.check_no_new_state();
  std::unordered_map<const TensorImpl*, std::string> names;
  for (const auto& [name, tensor] : weights) names.emplace(&tensor.impl(), name);
  for (Source& source : script.sources) {
    if (source.kind == Source::Kind::Captured) source.name = names[&source.tensor.impl()];
  }
  return script;
}

}  // namespace plait::graph
