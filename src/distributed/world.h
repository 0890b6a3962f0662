#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "plait/distributed/collectives.h"

namespace plait::distributed {

class Engine;
struct Plan;
struct World;

struct GroupState {
  std::string name;
  /// Ranks of the world.
  std::vector<int> members;
  int rank = -1;
  /// The same on all members, and on no other group.
  uint64_t id = 0;
  Seconds timeout{};
  /// Expired once a dry run has ended, or the process has left the job.
  std::weak_ptr<World> world{};
  bool is_dry = false;
  int64_t subgroups = 0;
  /// The same ranks again, once DataParallel has needed them.
  std::shared_ptr<GroupState> for_gradients{};
  /// Collectives and receives that nobody has waited for yet, oldest first.
  std::vector<std::shared_ptr<Work::State>> unfinished{};

  int size() const { return static_cast<int>(members.size()); }
  /// Whether there is anybody to talk to.
  bool is_connected() const { return !is_dry && size() > 1; }
};

/// The real job, or a dry run.
struct World {
  /// The start of a Plan, or the wait for it.
  struct Event {
    std::shared_ptr<const Plan> plan;
    bool is_wait;
  };

  /// The first has every rank.
  std::vector<std::shared_ptr<GroupState>> groups;
  /// Set once its ranks are connected over sockets.
  Engine* over_sockets = nullptr;
  /// For a job that `join_job` began: the world that `leave_job` returns to.
  std::shared_ptr<World> outer{};
  /// Kept only for `check_program`.
  std::optional<std::vector<Event>> log{};
};

/// A graph that is being traced will apply only in this world.
const std::shared_ptr<World>& current_world();

/// The group's state. Throws unless this process belongs to it.
std::shared_ptr<GroupState> joined(std::string_view op, const Group& group);

/// A group of these ranks of the world. The parent's members must have agreed to make groups, and
/// each may make another.
Group subgroup(GroupState& parent, std::vector<int> members, std::optional<Seconds> timeout = {});

/// The same ranks again. Buckets leave at times that depend on the rank, so they cannot share the
/// order of the group's other collectives. The first call for a group is a collective.
Group group_for_gradients(std::string_view op, const Group& group);

}  // namespace plait::distributed
