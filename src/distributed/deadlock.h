#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <utility>
#include <vector>

namespace plait::distributed {

/// A group's id, and whether its collectives are meant or its messages. Within each of the two,
/// the ranks' operations pair by their order.
using Lane = std::pair<uint64_t, bool>;

/// What a wait needs other ranks' programs to start. The progress threads do all the rest.
struct Needs {
  uint64_t group = 0;
  int group_size = 0;
  /// The group's collective of this number, from every member; or -1.
  int64_t collective = -1;
  /// A send from each of these ranks. `Step::kAnyRank` is any one member.
  std::vector<int> senders{};
  /// A receive from each of these ranks, for the message with that serial.
  std::vector<std::pair<int, int64_t>> receivers{};
};

/// What a rank is doing, and what it has started so far.
struct Report {
  std::string activity;
  bool has_exited = false;
  /// Tells the rank's waits apart.
  int64_t wait = 0;
  Needs needs{};
  /// For each of its groups.
  std::map<uint64_t, int64_t> collectives{};
  /// As the Mailbox gives them.
  std::map<int, int64_t> sent{};
  std::map<int, int64_t> heard{};
  std::set<std::pair<int, int64_t>> held_up{};
};

/// Of the ranks that have reported a wait or their exit, those that will never go on: each has
/// exited, or needs something that another of them had not started when it reported.
///
/// The reports may be of any age. The first of these ranks to go on would need another to have
/// started something since its report, for which that one would have had to go on before.
std::vector<int> find_stuck(const std::map<int, Report>& reports);

}  // namespace plait::distributed
