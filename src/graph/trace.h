#pragma once

#include <memory>
#include <optional>
#include <string>
#include <unordered_set>
#include <vector>

#include "graph/backward.h"
#include "graph/executable.h"
#include "graph/recorder.h"

namespace plait::graph {

/// All that one call of a function did to tensors.
struct Script {
  /// A tensor that the function returned, or left as a `grad` or as data.
  struct Output {
    enum class Kind : uint8_t {
      /// A source itself. All others are results of the graph.
      Source,
      Plain,
      /// A new leaf that requires a gradient.
      Leaf,
      Differentiable,
      /// It requires a gradient, but a backward pass through it fails with `failure`.
      Failing,
    };

    Kind kind = Kind::Plain;
    /// Among the sources or the graph's results.
    size_t index = 0;
    std::shared_ptr<const std::string> failure{};
  };

  /// A change to a source, other than to its values. Numbers are places in `outputs`.
  struct Effect {
    size_t source = 0;
    std::optional<size_t> data{};
    std::optional<bool> requires_grad{};
    bool sets_grad = false;
    std::optional<size_t> grad{};
  };

  std::vector<Source> sources{};
  std::vector<Draw> draws{};
  bool depends_on_offsets = false;

  /// The graph's last `saved` results are for the backward pass.
  Recorded forward{};
  size_t saved = 0;
  std::shared_ptr<CompiledBackward> backward{};

  std::vector<Output> outputs{};
  /// Places in `outputs`.
  std::vector<size_t> returned{};
  std::vector<Effect> effects{};
};

/// Repeats a Script. Several threads may use one at once.
class Trace {
 public:
  /// The sources of one call, or why the script does not apply to it.
  struct Binding {
    std::vector<Tensor> sources{};
    std::vector<Tensor> inputs{};
    std::optional<std::string> mismatch{};
  };

  Trace(Script script, std::shared_ptr<Workspace> workspace);

  Binding bind(TensorSpan arguments) const;
  /// Returns what the function did. If `wanted` has an entry for each of those, the others may be
  /// left undefined.
  std::vector<Tensor> run(Binding binding, const std::vector<bool>& wanted = {}) const;

  const Script& script() const { return script_; }
  /// What runs with gradients off.
  std::shared_ptr<const Executable> executable() const;
  std::shared_ptr<Trace> decomposed() const;

 private:
  /// Gives the graph's `results` their history, and returns the function's.
  std::vector<Tensor> deliver(const std::vector<Tensor>& sources, std::vector<Tensor> results,
                              std::vector<RandomStream> streams) const;
  Variants::Key needed_results(const std::vector<bool>& wanted, bool differentiates) const;
  std::shared_ptr<const Executable> executable_for(const Variants::Key& needed) const;
  std::optional<std::string> find_mismatch(const Source& source, const Tensor& tensor) const;
  bool depends_on_requires_grad(const Source& source, const Tensor& tensor) const;
  const Tensor& output(size_t place, const std::vector<Tensor>& sources,
                       const std::vector<Tensor>& results) const;

  Script script_;
  std::unordered_set<const TensorImpl*> captured_;
  std::shared_ptr<Workspace> workspace_;
  mutable Variants variants_;
};

}  // namespace plait::graph
