#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <vector>

namespace plait::distributed {

struct World;

/// Until the end of the scope, this process acts as one rank of a world that does not exist, and
/// needs no MPI. Shapes and errors are the real ones. Other ranks contribute zeros, and a broadcast
/// changes nothing.
class DryRun {
 public:
  DryRun(int world_size, int rank);
  DryRun(const DryRun&) = delete;
  DryRun& operator=(const DryRun&) = delete;
  ~DryRun();

 private:
  std::shared_ptr<World> previous_;
};

/// What one rank of a program needs.
struct RankReport {
  /// The most bytes that the tensors which it made held at once, meta and traced ones included.
  int64_t peak_bytes = 0;
  /// A collective counts with the least that any algorithm sends from the average rank.
  int64_t sent_bytes = 0;
  /// Collectives joined, and messages sent.
  int64_t collectives = 0;
  int64_t messages = 0;
};

/// Runs `program` as each rank in turn, in a DryRun. Throws, naming the ranks, unless all their
/// communication matches and can finish in that order. A send counts as unfinished until its
/// receive has started.
std::vector<RankReport> check_program(const std::function<void()>& program, int world_size);

}  // namespace plait::distributed
