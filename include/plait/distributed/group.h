#pragma once

#include <chrono>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

namespace plait::distributed {

struct GroupState;
using Seconds = std::chrono::duration<double>;

/// Some of a job's processes, which are numbered from 0 within it. The launcher, `mpirun` or
/// `srun`, decides the world; without one it has a single rank. Copying a Group copies the handle.
class Group {
 public:
  /// The world, as it is whenever the group is used.
  Group() = default;
  /// For plait's own use.
  explicit Group(std::shared_ptr<GroupState> state) : state_(std::move(state)) {}
  /// Throws ValueError if there is none.
  static Group named(const std::string& name);

  /// This process's; -1 if it is no member.
  int rank() const;
  int size() const;
  std::string name() const;
  /// The members' ranks in the world.
  std::vector<int> ranks() const;

  /// For plait's own use.
  std::shared_ptr<GroupState> state() const;

 private:
  std::shared_ptr<GroupState> state_;
};

/// Connects the ranks now, and not at their first communication. A rank that waits longer than
/// `timeout` for others, by default 30 minutes, throws an error that names them.
void init(std::optional<Seconds> timeout = {});

/// These two load no MPI library.
int rank();
int world_size();

/// A group of these ranks of the world, in ascending order. Every rank of the world must call it.
Group new_group(std::vector<int> ranks, std::optional<Seconds> timeout = {});

}  // namespace plait::distributed
