#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <span>
#include <vector>

#include "core/function_ref.h"
#include "graph/memory_plan.h"
#include "graph/running.h"
#include "graph/steady_weights.h"

namespace plait::graph {

/// An optimized graph with its memory plan. Several threads may run it at once.
class Executable {
 public:
  explicit Executable(Ir ir);

  /// `inputs` have the traced shapes, dtypes and overlaps. Those with other strides are copied,
  /// and those that nothing uses may be undefined.
  std::vector<Tensor> run(TensorSpan inputs, std::span<const RandomStream> streams,
                          Workspace& workspace) const;

  const Ir& ir() const { return graph_.ir; }
  int64_t planned_bytes() const;

 private:
  class Run;

  /// One for each node, or none at all.
  using Forms = std::vector<std::shared_ptr<KeptForm>>;

  Forms forms_for(TensorSpan inputs) const;

  Runnable graph_;
  std::vector<MemoryPlan> plans_;
  std::vector<Weight> weights_;
};

/// The executables that have been made from one graph, each when it was first needed.
class Variants {
 public:
  using Key = std::vector<bool>;

  /// `specialize` prepares a copy of `ir` for a key that is new.
  std::shared_ptr<const Executable> find(const Ir& ir, const Key& key,
                                         FunctionRef<void(Ir&)> specialize);

 private:
  std::mutex mutex_;
  std::map<Key, std::shared_ptr<const Executable>> known_;
};

}  // namespace plait::graph
