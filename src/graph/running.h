#pragma once

// What every way of running an optimized graph needs.

#include <memory>
#include <mutex>
#include <span>
#include <vector>

#include "core/memory.h"
#include "graph/ir.h"

namespace plait::graph {

class FixedPlaces;
class Workspace;

/// Where a buffer starts during a run.
struct Place {
  void* memory = nullptr;
  int64_t byte = 0;

  static Place of(const Buffer& constant);
  uintptr_t address() const { return reinterpret_cast<uintptr_t>(memory) + byte; }
};

/// What one run gives its kernels; see `Node::draw` and `Node::call`.
struct RunValues {
  std::span<const RandomStream> streams{};
  std::span<const std::unique_ptr<Op>> calls{};
  /// A copy of `streams` on the device that replays the graph.
  const Memory* sent_streams = nullptr;
};

/// Touches no tensor's metadata. `places` has an entry for each buffer.
void run_node(const Ir& ir, const Node& node, std::span<const Place> places,
              const RunValues& values);

/// A graph that has been through its passes.
struct Runnable {
  explicit Runnable(Ir optimized);

  /// Has the repeater call `run_step` for the steps that it cannot replay.
  void repeat(std::span<const Place> given, RunValues values,
              FunctionRef<void(size_t, std::span<const Place>, const RunValues&)> run_step) const;

  Ir ir;
  /// For each buffer. Only constants have their place.
  std::vector<int32_t> writes;
  std::vector<Place> places;
  /// Whether a run is long enough to let the interpreter's other threads run meanwhile.
  bool is_heavy = false;
  /// That of the first accelerator that the graph uses, if that has one.
  std::unique_ptr<Repeater> repeater;
  /// Both are set if that accelerator `joins_loops`.
  std::shared_ptr<FixedPlaces> fixed_places;
  std::shared_ptr<Workspace> room_for_streams;
};

/// The memory for temporaries, kept from run to run and shared by several graphs.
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

}  // namespace plait::graph
