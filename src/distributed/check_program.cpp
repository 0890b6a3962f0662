// Replays what the ranks of a dry run have logged, as a real job would pair it.

#include <algorithm>
#include <deque>
#include <map>
#include <tuple>
#include <unordered_map>
#include <utility>

#include "core/check.h"
#include "core/host.h"
#include "core/storage.h"
#include "distributed/plan.h"
#include "plait/distributed/dry_run.h"
#include "plait/generator.h"

namespace plait::distributed {
namespace {

using Kind = Step::Kind;
using Log = std::vector<World::Event>;

constexpr std::string_view kOp = "check_program";

int world_rank_of(const Plan& plan) { return plan.group->members[plan.group->rank]; }

class Rehearsal {
 public:
  explicit Rehearsal(const std::vector<Log>& logs) : logs_(logs), next_(logs.size()) {
    for (size_t rank = 0; rank < logs.size(); ++rank) runnable_.push_back(static_cast<int>(rank));
  }

  void run() {
    for (; !runnable_.empty(); runnable_.pop_front()) advance(runnable_.front());
    report_leftovers();
  }

 private:
  /// One end of a message.
  struct End {
    const Plan* plan;
    const Plan::Move* move;
  };
  /// The group, the receiver, the tag and the sender.
  using Route = std::tuple<uint64_t, int, int, int>;
  using Ends = std::multimap<Route, End>;

  void advance(int rank) {
    const Log& log = logs_[rank];
    for (size_t& next = next_[rank]; next < log.size(); ++next) {
      const Plan& plan = *log[next].plan;
      if (log[next].is_wait) {
        if (missing_[&plan] > 0) return;
        continue;
      }
      missing_[&plan] = 1;
      plan.is_collective ? join(plan) : post_messages(plan);
    }
  }

  void settle(const Plan& plan) {
    if (--missing_[&plan] == 0) runnable_.push_back(world_rank_of(plan));
  }

  void join(const Plan& plan) {
    const GroupState& group = *plan.group;
    const std::pair key(group.id, started_[{group.id, group.rank}]++);
    std::vector<const Plan*>& joined = collectives_[key];
    joined.push_back(&plan);
    if (std::ssize(joined) < group.size()) return;
    check_agreement(joined);
    for (const Plan* each : joined) post_messages(*each);
    collectives_.erase(key);
  }

  static void check_agreement(const std::vector<const Plan*>& joined) {
    const auto differs = [&](const Plan* plan) { return plan->signature != joined[0]->signature; };
    if (std::ranges::none_of(joined, differs)) return;
    std::vector<int> ranks;
    std::vector<std::string> said;
    for (const Plan* plan : joined) {
      ranks.push_back(world_rank_of(*plan));
      said.push_back(plan->signature);
    }
    throw Error(disagreement(kOp, ranks, said));
  }

  void post_messages(const Plan& plan) {
    const GroupState& group = *plan.group;
    for (const Plan::Move& move : plan.moves) {
      const Step& step = move.step;
      if (step.kind != Kind::Send && step.kind != Kind::Receive) continue;
      ++missing_[&plan];
      const bool sends = step.kind == Kind::Send;
      const Route route(group.id, sends ? step.peer : group.rank, step.tag,
                        sends ? group.rank : step.peer);
      Ends& others = sends ? receives_ : sends_;
      const auto partner = find_partner(others, route);
      if (partner == others.end()) {
        (sends ? sends_ : receives_).emplace(route, End{&plan, &move});
        continue;
      }
      const End other = others.extract(partner).mapped();
      if (other.move->signature != move.signature) {
        throw Error(disagreement(fmt::format("{}: {}", kOp, plan.name),
                                 {world_rank_of(plan), world_rank_of(*other.plan)},
                                 {move.signature, other.move->signature}));
      }
      settle(plan);
      settle(*other.plan);
    }
    settle(plan);
  }

  /// The oldest on the route, or else one that a receive from any rank goes with.
  static Ends::iterator find_partner(Ends& ends, const Route& route) {
    const auto [group, receiver, tag, sender] = route;
    for (const int from : {sender, Step::kAnyRank}) {
      const auto found = ends.lower_bound({group, receiver, tag, from});
      if (found == ends.end()) continue;
      const int actual = std::get<3>(found->first);
      if (found->first == Route(group, receiver, tag, sender == Step::kAnyRank ? actual : from)) {
        return found;
      }
    }
    return ends.end();
  }

  std::string state_of(int rank) const {
    const Log& log = logs_[rank];
    if (next_[rank] < log.size()) return "waits in " + log[next_[rank]].plan->signature;
    const auto open = std::ranges::find_if(
        log, [&](const World::Event& event) { return missing_.at(event.plan.get()) > 0; });
    return open == log.end() ? "has exited" : "has exited during " + open->plan->signature;
  }

  /// The rank that an unpaired message was meant for, or -1.
  static int partner_of(const End& end) {
    const int peer = end.move->step.peer;
    return peer == Step::kAnyRank ? peer : end.plan->group->members[peer];
  }

  /// Once one rank is stuck, all soon are. The message that came first in its rank's program shows
  /// where that began.
  void report_leftovers() const {
    for (const auto& [key, joined] : collectives_) check_agreement(joined);
    const End* first = nullptr;
    const auto progress = [&](const End& end) {
      const int partner = partner_of(end);
      const bool is_passed = partner >= 0 && next_[partner] > next_[world_rank_of(*end.plan)];
      return std::pair(next_[world_rank_of(*end.plan)], !is_passed);
    };
    for (const Ends* ends : {&receives_, &sends_}) {
      for (const auto& [route, end] : *ends) {
        if (first == nullptr || progress(end) < progress(*first)) first = &end;
      }
    }
    std::vector<int> ranks;
    if (first != nullptr && partner_of(*first) >= 0) {
      ranks = {world_rank_of(*first->plan), partner_of(*first)};
    } else if (first != nullptr || !collectives_.empty()) {
      ranks = (first != nullptr ? first->plan : collectives_.begin()->second[0])->group->members;
    } else {
      return;
    }
    std::vector<std::string> states;
    states.reserve(ranks.size());
    for (const int rank : ranks) states.push_back(state_of(rank));
    throw Error(disagreement(kOp, ranks, states));
  }

  const std::vector<Log>& logs_;
  std::vector<size_t> next_;
  std::deque<int> runnable_;
  /// For each plan that has started, how many of its parts have no partner yet.
  std::unordered_map<const Plan*, int> missing_;
  std::map<std::pair<uint64_t, int>, int64_t> started_;
  std::map<std::pair<uint64_t, int64_t>, std::vector<const Plan*>> collectives_;
  Ends sends_;
  Ends receives_;
};

void add_traffic(RankReport& report, const Plan& plan) {
  const int64_t size = plan.group->size();
  if (size == 1) return;
  report.collectives += plan.is_collective ? 1 : 0;
  for (const auto& [step, first_byte, signature] : plan.moves) {
    if (step.kind == Kind::Send) {
      ++report.messages;
      report.sent_bytes += step.bytes;
    } else if (step.kind == Kind::AllGather) {
      report.sent_bytes += step.bytes * (size - 1);
    } else if (step.kind != Kind::Receive) {
      report.sent_bytes += (step.kind == Kind::AllReduce ? 2 : 1) * step.bytes * (size - 1) / size;
    }
  }
}

}  // namespace

std::vector<RankReport> check_program(const std::function<void()>& program, int world_size) {
  PLAIT_CHECK_AS(ValueError, world_size > 0, "{}: expected a positive world_size, but got {}", kOp,
                 world_size);
  const Tensor seed = default_generator().get_state();
  std::vector<Log> logs;
  std::vector<RankReport> reports;
  for (int rank = 0; rank < world_size; ++rank) {
    host().check_interrupt();
    const DryRun dry_run(world_size, rank);
    Log& log = current_world()->log.emplace();
    const MemoryMeter meter;
    program();
    default_generator().set_state(seed);
    RankReport& report = reports.emplace_back(RankReport{meter.peak_bytes()});
    for (const World::Event& event : log) {
      if (!event.is_wait) add_traffic(report, *event.plan);
    }
    logs.push_back(std::move(log));
  }
  Rehearsal(logs).run();
  return reports;
}

}  // namespace plait::distributed
