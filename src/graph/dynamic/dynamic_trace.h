#pragma once

#include <functional>
#include <list>
#include <memory>
#include <mutex>
#include <utility>
#include <vector>

#include "graph/dynamic/form.h"
#include "graph/named_trace.h"

namespace plait::graph {

/// Makes the Trace for each size of a graph's dynamic dimensions. Several threads may use one.
class DynamicTrace {
 public:
  /// What the function did at some sizes, from which the rest was found.
  struct Evidence {
    Variables variables;
    /// The examples' sizes.
    Sizes example;
    std::vector<Sizes> samples;
    /// One for each sample. A graph from a file has none, and its form is the file's.
    std::vector<Script> scripts;
    Form form;
  };

  explicit DynamicTrace(Evidence evidence) : evidence_(std::move(evidence)) {}

  /// For a description that `describe` gave.
  static Graph restore(const Checkpoint& description);

  std::shared_ptr<Trace> trace_for(const Sizes& sizes) const;
  const Variables& variables() const { return evidence_.variables; }
  std::shared_ptr<DynamicTrace> decomposed() const;
  /// Like what `describe_static` gives for one size, but with blanks and their formulas.
  Checkpoint describe(std::string_view op,
                      FunctionRef<Checkpoint(const Script&)> describe_static) const;

 private:
  Form fit(std::string_view op, const std::vector<Checkpoint>& descriptions) const;

  Evidence evidence_;
  std::shared_ptr<Workspace> workspace_ = std::make_shared<Workspace>();
  mutable std::mutex mutex_;
  /// With the most recently used first.
  mutable std::list<std::pair<Sizes, std::shared_ptr<Trace>>> recent_;
};

/// Traces a function for inputs like these.
using Capturer = std::function<Script(const std::vector<Tensor>&)>;

/// `graph`, which was traced for the examples, with these dimensions free to change.
Graph make_dynamic(const Graph& graph, const Capturer& capture, const std::vector<Tensor>& examples,
                   const std::vector<DynamicDim>& dims);

}  // namespace plait::graph
