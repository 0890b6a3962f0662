#include "graph/dynamic/dynamic_trace.h"

#include <algorithm>

#include "graph/dynamic/resizing.h"
#include "graph/ir_description.h"

namespace plait::graph {
namespace {

using List = Checkpoint::List;
using Dict = Checkpoint::Dict;

constexpr size_t kMostTraces = 32;

Checkpoint describe_sizes(const Sizes& sizes) { return List(sizes.begin(), sizes.end()); }

Dict replaced(Dict entries, const Checkpoint::Key& key, Checkpoint value) {
  std::ranges::find(entries, key, &Dict::value_type::first)->second = std::move(value);
  return entries;
}

/// A file's description of one size, from which every Trace gets the very weights of `script`.
Checkpoint sharing_weights(const Checkpoint& description, const Script& script) {
  List inputs = description.at("inputs").items();
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (inputs[i].contains("argument")) continue;
    inputs[i] = replaced(inputs[i].entries(), "values", script.sources[i].tensor);
  }
  return replaced(description.entries(), "inputs", std::move(inputs));
}

}  // namespace

Graph DynamicTrace::restore(const Checkpoint& description) {
  const Checkpoint& saved = description.at("dynamic");
  Evidence evidence;
  evidence.variables =
      Variables::restore(saved.at("variables"), std::ssize(description.at("input_names").items()));
  const auto restore_sizes = [&](const Checkpoint& list) {
    PLAIT_CHECK(list.items().size() == evidence.variables.ranges.size(),
                "expected a size for each variable");
    return vector_of(list, [](const Checkpoint& size) { return size.as<int64_t>(); });
  };
  evidence.example = restore_sizes(saved.at("example"));
  evidence.samples = vector_of(saved.at("samples"), restore_sizes);
  Dict entries = description.entries();
  std::erase_if(entries,
                [](const auto& entry) { return entry.first == Checkpoint::Key("dynamic"); });
  evidence.form = {std::move(entries), vector_of(saved.at("formulas"), Formula::restore)};

  NamedTrace graph = restore_static(evidence.form.filled_in(evidence.example));
  evidence.form.tree = sharing_weights(evidence.form.tree, graph.trace->script());
  graph.dynamic = std::make_shared<DynamicTrace>(std::move(evidence));
  return Graph(std::make_shared<NamedTrace>(std::move(graph)));
}

std::shared_ptr<Trace> DynamicTrace::trace_for(const Sizes& sizes) const {
  std::unique_lock lock(mutex_);
  const auto known = std::ranges::find_if(recent_, [&](const auto& x) { return x.first == sizes; });
  if (known != recent_.end()) {
    recent_.splice(recent_.begin(), recent_, known);
    return known->second;
  }
  lock.unlock();
  const Checkpoint described = evidence_.form.filled_in(sizes);
  auto trace = std::make_shared<Trace>(
      evidence_.scripts.empty() ? restore_static(described).trace->script()
                                : resized(evidence_.scripts[0], described, variables(), sizes),
      workspace_);
  lock.lock();
  recent_.emplace_front(sizes, trace);
  if (recent_.size() > kMostTraces) recent_.pop_back();
  return trace;
}

Form DynamicTrace::fit(std::string_view op, const std::vector<Checkpoint>& descriptions) const {
  Fit found = fit_form(descriptions, evidence_.samples, evidence_.form.formulas);
  PLAIT_CHECK_AS(NotImplementedError, !found.obstacle && !found.is_ambiguous,
                 "{}: cannot keep the sizes dynamic once the graph's ops are decomposed, since "
                 "between {} and {} {}",
                 op, variables().text(evidence_.samples[0]),
                 variables().text(evidence_.samples[std::max<size_t>(found.witness, 1)]),
                 found.obstacle.value_or("a number is rounded by no clear rule"));
  return std::move(found.form);
}

std::shared_ptr<DynamicTrace> DynamicTrace::decomposed() const {
  Evidence evidence = evidence_;
  std::vector<Checkpoint> descriptions;
  for (Script& script : evidence.scripts) {
    script = Trace(std::move(script), nullptr).decomposed()->script();
    descriptions.push_back(describe_script(script));
  }
  evidence.form = fit("decompose", descriptions);
  return std::make_shared<DynamicTrace>(std::move(evidence));
}

Checkpoint DynamicTrace::describe(std::string_view op,
                                  FunctionRef<Checkpoint(const Script&)> describe_static) const {
  const Form form = evidence_.scripts.empty()
                        ? evidence_.form
                        : fit(op, list_of(evidence_.scripts, describe_static));
  Dict entries = replaced(form.tree.entries(), kVersionKey, kDynamicVersion);
  entries.emplace_back(
      "dynamic",
      Dict{{"variables", variables().describe()},
           {"example", describe_sizes(evidence_.example)},
           {"samples", list_of(evidence_.samples, describe_sizes)},
           {"formulas", list_of(form.formulas, [](const Formula& x) { return x.describe(); })}});
  return entries;
}

}  // namespace plait::graph
