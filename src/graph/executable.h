#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <span>
#include <vector>

#include "core/function_ref.h"
#include "core/memory.h"
#include "graph/ir.h"
#include "graph/memory_plan.h"
#include "graph/steady_weights.h"

namespace plait::graph {

/// Where a buffer starts during a run.
struct Place {
  void* memory = nullptr;
  int64_t byte = 0;

  static Place of(const Buffer& constant);
};

/// Touches no tensor's metadata. `places` has an entry for each buffer.
void run_node(const Ir& ir, const Node& node, std::span<const Place> places,
              std::span<const RandomStream> streams);

/// The memory for temporaries, kept from run to run and shared by the graphs of one function.
class Workspace {
 public:
  /// The kept block, or a new one while another run holds that.
  std::shared_ptr<Memory> borrow(Device device, int64_t bytes);

 private:
  std::mutex mutex_;
  struct Block {
    std::shared_ptr<Memory> memory;
    /// An earlier run may still be using it, which only its own stream waits for.
    int stream;
  };

  std::vector<Block> blocks_;
};

/// An optimized graph with its memory plan. Several threads may run it at once.
class Executable {
 public:
  explicit Executable(Ir ir);

  /// `inputs` have the traced shapes, dtypes and overlaps. Those with other strides are copied,
  /// and those that nothing uses may be undefined.
  std::vector<Tensor> run(TensorSpan inputs, std::span<const RandomStream> streams,
                          Workspace& workspace) const;

  const Ir& ir() const { return ir_; }
  int64_t planned_bytes() const;

 private:
  class Run;

  Ir ir_;
  std::vector<MemoryPlan> plans_;
  /// For each buffer.
  std::vector<int32_t> writes_;
  std::vector<Place> constant_places_;
  /// Whether a run is long enough to let the interpreter's other threads run meanwhile.
  bool is_heavy_ = false;
  std::unique_ptr<Repeater> repeater_;
  std::unique_ptr<SteadyWeights> steady_weights_;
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
