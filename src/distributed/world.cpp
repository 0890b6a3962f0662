#include "distributed/world.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "core/check.h"
#include "core/host.h"
#include "core/job.h"
#include "core/tracer.h"
#include "distributed/communicate.h"
#include "distributed/engine.h"
#include "plait/distributed/dry_run.h"

namespace plait::distributed {
namespace {

constexpr Seconds kDefaultTimeout = std::chrono::minutes(30);

std::shared_ptr<GroupState> add_group(const std::shared_ptr<World>& world, GroupState group,
                                      int world_rank) {
  const auto own = std::ranges::find(group.members, world_rank);
  if (own != group.members.end()) group.rank = static_cast<int>(own - group.members.begin());
  // Groups of one name share no rank.
  group.id = hash_of(fmt::format("{} {}", group.name, group.members[0]));
  group.world = world;
  return world->groups.emplace_back(std::make_shared<GroupState>(std::move(group)));
}

std::shared_ptr<World> make_world(int size, int rank, bool is_dry) {
  auto world = std::make_shared<World>();
  GroupState all{.name = "world",
                 .members = std::vector<int>(size),
                 .timeout = kDefaultTimeout,
                 .is_dry = is_dry};
  std::iota(all.members.begin(), all.members.end(), 0);
  add_group(world, std::move(all), rank);
  return world;
}

std::shared_ptr<World>& world_in_force() {
  // Never destroyed, since it holds tensors.
  static auto& world = *new auto(make_world(place_in_job().size, place_in_job().rank, false));
  return world;
}

Seconds checked(std::string_view op, Seconds timeout) {
  PLAIT_CHECK_AS(ValueError, timeout.count() > 0, "{}: expected a positive timeout, but got {} s",
                 op, timeout.count());
  return timeout;
}

}  // namespace

const std::shared_ptr<World>& current_world() { return world_in_force(); }

std::shared_ptr<GroupState> Group::state() const {
  const std::shared_ptr<World>& world = current_world();
  return state_ ? state_ : world->groups[0];
}

int Group::rank() const { return state()->rank; }
int Group::size() const { return state()->size(); }
std::string Group::name() const { return state()->name; }
std::vector<int> Group::ranks() const { return state()->members; }

Group Group::named(const std::string& name) {
  const auto& groups = current_world()->groups;
  const auto found = std::ranges::find(groups, name, &GroupState::name);
  PLAIT_CHECK_AS(ValueError, found != groups.end(),
                 "distributed: expected the name of a group, such as 'world', but got '{}'", name);
  return found == groups.begin() ? Group() : Group(*found);
}

int rank() { return Group().rank(); }
int world_size() { return Group().size(); }

void init(std::optional<Seconds> timeout) {
  const std::shared_ptr<GroupState> all = Group().state();
  if (timeout) all->timeout = checked("init_process_group", *timeout);
  if (all->for_gradients) all->for_gradients->timeout = all->timeout;
  if (all->is_connected()) Engine::of(all);
}

void join_job(const Meeting& meeting, std::optional<Seconds> timeout) {
  constexpr int kMostRanks = 1 << 16;
  PLAIT_CHECK_AS(
      ValueError,
      meeting.rank >= 0 && meeting.rank < meeting.world_size && meeting.world_size <= kMostRanks,
      "init_process_group: expected 0 <= rank < world_size <= {}, but got rank {} of {}",
      kMostRanks, meeting.rank, meeting.world_size);
  PLAIT_CHECK(!Group().state()->is_dry, "init_process_group: ranks cannot meet within a dry run");
  PLAIT_CHECK(!current_world()->outer,
              "init_process_group: this is rank {} of {} already; call destroy_process_group first",
              rank(), world_size());
  interrupt_trace("joins a job");
  const std::shared_ptr<World> world = make_world(meeting.world_size, meeting.rank, false);
  const std::shared_ptr<GroupState>& all = world->groups[0];
  if (timeout) all->timeout = checked("init_process_group", *timeout);
  if (all->is_connected()) Engine::meet(all, meeting);
  world->outer = std::exchange(world_in_force(), world);
}

void leave_job() {
  if (!current_world()->outer) return;
  interrupt_trace("leaves a job");
  const std::shared_ptr<World> world =
      std::exchange(world_in_force(), std::exchange(current_world()->outer, nullptr));
  share_cores(1);
  if (Engine* engine = world->over_sockets) {
    host().run_unlocked([&] { engine->disconnect("has called destroy_process_group"); });
  }
  for (const auto& group : world->groups) group->unfinished.clear();
}

std::shared_ptr<GroupState> joined(std::string_view op, const Group& group) {
  std::shared_ptr<GroupState> state = group.state();
  PLAIT_CHECK(state->world.lock() == current_world() || state->is_dry || Group().state()->is_dry,
              "{}: expected a group or mesh of this job, but got one from before "
              "init_process_group or destroy_process_group",
              op);
  PLAIT_CHECK(state->world.lock() == current_world(),
              "{}: expected a group or mesh of this world, but got one from {} a dry run", op,
              state->is_dry ? "within" : "outside");
  PLAIT_CHECK_AS(ValueError, state->rank >= 0,
                 "{}: expected a group that rank {} belongs to, but got one of {}", op, rank(),
                 name_ranks(state->members));
  return state;
}

Group subgroup(GroupState& parent, std::vector<int> members, std::optional<Seconds> timeout) {
  interrupt_trace("makes a process group");
  const std::string prefix = parent.name == "world" ? "" : parent.name + ".";
  const std::shared_ptr<GroupState> group =
      add_group(current_world(),
                {.name = prefix + std::to_string(++parent.subgroups),
                 .members = std::move(members),
                 .timeout = timeout.value_or(parent.timeout),
                 .is_dry = parent.is_dry},
                rank());
  if (group->is_connected() && group->rank >= 0) Engine::of(Group().state()).add(group);
  return Group(group);
}

Group group_for_gradients(std::string_view op, const Group& group) {
  const std::shared_ptr<GroupState> state = joined(op, group);
  if (state->size() == 1) return group;
  if (!state->for_gradients) {
    agree(op, "", group);
    state->for_gradients = subgroup(*state, state->members).state();
  }
  return Group(state->for_gradients);
}

Group new_group(std::vector<int> ranks, std::optional<Seconds> timeout) {
  const std::shared_ptr<GroupState> all = Group().state();
  std::ranges::sort(ranks);
  PLAIT_CHECK_AS(ValueError,
                 !ranks.empty() && ranks.front() >= 0 && ranks.back() < all->size() &&
                     std::ranges::adjacent_find(ranks) == ranks.end(),
                 "new_group: expected distinct ranks below {}, but got {}", all->size(),
                 Dims(ranks.begin(), ranks.end()));
  if (timeout) checked("new_group", *timeout);
  agree("new_group", to_string(Dims(ranks.begin(), ranks.end())), {});
  return subgroup(*all, std::move(ranks), timeout);
}

DryRun::DryRun(int world_size, int rank) {
  constexpr int kMostRanks = 1 << 20;
  PLAIT_CHECK_AS(ValueError, rank >= 0 && rank < world_size && world_size <= kMostRanks,
                 "dry_run: expected 0 <= rank < world_size <= {}, but got rank {} of {}",
                 kMostRanks, rank, world_size);
  interrupt_trace("begins a dry run");
  previous_ = std::exchange(world_in_force(), make_world(world_size, rank, true));
}

DryRun::~DryRun() {
  for (const auto& group : world_in_force()->groups) group->unfinished.clear();
  world_in_force() = std::move(previous_);
}

}  // namespace plait::distributed
