#include "plait/distributed/join.h"

#include <algorithm>

#include "core/check.h"
#include "core/tracer.h"
#include "distributed/communicate.h"
#include "plait/ops/creation.h"

namespace plait::distributed {
namespace {

/// What a rank says in place of a seat's number.
constexpr int64_t kDone = -1;
constexpr int64_t kOnlyChecks = -2;

}  // namespace

struct Join::State {
  struct Hooks {
    std::function<void()> stand_in;
    std::function<void(bool)> ending;
  };

  Group group;
  bool throws;
  std::vector<Hooks> hooks{};
  bool is_done = false;
  /// Those that had inputs at the last roll call.
  std::vector<int> working{};

  /// Returns what the working ranks have said, or kDone if there are none.
  int64_t call_roll(int64_t own) {
    interrupt_trace("takes part in a Join");
    const Eagerly is_no_part_of_a_graph;
    const Tensor all = stack_of_ranks(full({}, own, {DType::Int64, Device()}), group);
    int64_t agreed = kDone;
    std::vector<int> done;
    working.clear();
    for (int rank = 0; rank < group.size(); ++rank) {
      const int64_t said = group.state()->is_dry ? own : all[rank].item<int64_t>();
      (said == kDone ? done : working).push_back(rank);
      if (said == kDone) continue;
      PLAIT_CHECK(agreed == kDone || agreed == said,
                  "Join: expected the ranks to use their joinables in one order, but ranks {} and "
                  "{} differ",
                  working[0], rank);
      agreed = said;
    }
    PLAIT_CHECK(!throws || done.empty() || working.empty(),
                "Join: the inputs of {} are exhausted before those of {}", name_ranks(done),
                name_ranks(working));
    return agreed;
  }
};

std::optional<std::vector<int>> Join::Seat::announce() const {
  const std::shared_ptr<State> state = state_.lock();
  if (!state) return std::nullopt;
  if (!state->is_done) state->call_roll(number_);
  if (state->working.empty()) return std::nullopt;
  return state->working;
}

void Join::Seat::check() const {
  const std::shared_ptr<State> state = state_.lock();
  if (state && state->throws && !state->is_done) state->call_roll(kOnlyChecks);
}

Join::Join(const JoinOptions& options)
    : state_(std::make_shared<State>(
          State{group_for_gradients("Join", options.group), options.throw_on_early_termination})) {}

Join::Seat Join::add(std::function<void()> stand_in, std::function<void(bool)> ending) {
  PLAIT_CHECK(state_, "Join: expected one that is under way, but it has finished");
  state_->hooks.push_back({std::move(stand_in), std::move(ending)});
  return {state_, static_cast<int>(state_->hooks.size()) - 1};
}

void Join::finish() {
  const std::shared_ptr<State> state = std::exchange(state_, nullptr);
  if (!state) return;
  state->is_done = true;
  bool is_last = true;
  for (int64_t seat = 0; (seat = state->call_roll(kDone)) != kDone; is_last = false) {
    PLAIT_CHECK(
        seat >= 0 && seat < std::ssize(state->hooks),
        "Join: expected the same joinables and options on all ranks, but rank {} has others",
        state->working[0]);
    if (const auto& stand_in = state->hooks[seat].stand_in) stand_in();
  }
  for (const State::Hooks& hooks : state->hooks) {
    if (hooks.ending) hooks.ending(is_last);
  }
}

}  // namespace plait::distributed
