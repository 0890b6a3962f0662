#include "distributed/deadlock.h"

#include <algorithm>

#include "distributed/transport.h"

namespace plait::distributed {
namespace {

using Suspects = std::map<int, const Report*>;

int64_t count_for(const std::map<int, int64_t>& counts, int rank) {
  const auto found = counts.find(rank);
  return found == counts.end() ? 0 : found->second;
}

/// For each group, how many collectives the suspect that is furthest behind has started. A rank
/// that has exited joins each one, to tell the others.
std::map<uint64_t, int64_t> fewest_collectives(const Suspects& suspects) {
  std::map<uint64_t, int64_t> fewest;
  for (const auto& [rank, report] : suspects) {
    if (report->has_exited) continue;
    for (const auto& [group, count] : report->collectives) {
      int64_t& least = fewest.try_emplace(group, count).first->second;
      least = std::min(least, count);
    }
  }
  return fewest;
}

bool waits_for_message(int rank, const Report& report, const Suspects& suspects) {
  const Needs& needs = report.needs;
  const auto sends_nothing = [&](const Suspects::value_type& other) {
    return other.second->collectives.contains(needs.group) &&
           count_for(other.second->sent, rank) <= count_for(report.heard, other.first);
  };
  const auto is_never_sent = [&](int sender) {
    if (sender == Step::kAnyRank) {
      return std::ranges::count_if(suspects, sends_nothing) == needs.group_size;
    }
    const auto found = suspects.find(sender);
    return found != suspects.end() && sends_nothing(*found);
  };
  const auto is_never_received = [&](const std::pair<int, int64_t>& message) {
    const auto found = suspects.find(message.first);
    return found != suspects.end() && found->second->held_up.contains({rank, message.second});
  };
  return std::ranges::any_of(needs.senders, is_never_sent) ||
         std::ranges::any_of(needs.receivers, is_never_received);
}

}  // namespace

std::vector<int> find_stuck(const std::map<int, Report>& reports) {
  Suspects suspects;
  for (const auto& [rank, report] : reports) suspects[rank] = &report;
  std::vector<int> cleared;
  do {
    for (const int rank : std::exchange(cleared, {})) suspects.erase(rank);
    const std::map<uint64_t, int64_t> fewest = fewest_collectives(suspects);
    for (const auto& [rank, report] : suspects) {
      const Needs& needs = report->needs;
      const bool is_stuck = report->has_exited || waits_for_message(rank, *report, suspects) ||
                            (needs.collective >= 0 && fewest.at(needs.group) <= needs.collective);
      if (!is_stuck) cleared.push_back(rank);
    }
  } while (!cleared.empty());
  std::vector<int> ranks;
  for (const auto& [rank, report] : suspects) ranks.push_back(rank);
  return ranks;
}

}  // namespace plait::distributed
