#include "distributed/inquiry.h"

#include <algorithm>
#include <set>

#include "core/check.h"

namespace plait::distributed {

Inquiry::Inquiry(Transport& transport, const std::vector<int>& world)
    : transport_(transport), communicator_(transport.connect(world)) {
  listen();
}

void Inquiry::listen() {
  listening_ = transport_.start(communicator_, {Step::Kind::Receive, sizeof(Note), Step::kAnyRank},
                                &incoming_);
}

void Inquiry::send(Note note, int rank) {
  note.sender = transport_.rank();
  auto& [kept, transfer] = outgoing_.emplace_back(note, nullptr);
  transfer = transport_.start(communicator_, {Step::Kind::Send, sizeof(Note), rank}, &kept);
}

Inquiry::Note Inquiry::answer(const Note& question, const Activity& activity,
                              const Channels& channels) {
  Note note{.is_answer = true, .has_exited = activity.has_exited, .round = question.round};
  if (const auto found = channels.find(question.group); found != channels.end()) {
    note.collectives = found->second.collectives;
  }
  std::string text = activity.has_exited ? "has exited" : "is not communicating";
  if (const Request* request = activity.waits_for) {
    text = "waits in " + request->signature();
    note.awaits_asker = std::ranges::any_of(request->awaited(), [&](Request::Awaited message) {
      return message.world_rank == question.sender && message.is_unheard;
    });
    note.waits_in_group = request->plan().group->id;
    if (request->is_being_checked()) note.waits_in_collective = request->number();
  }
  if (!activity.last_exchange.empty() && !text.ends_with(activity.last_exchange)) {
    text += ", after " + activity.last_exchange;
  }
  note.activity = Text(text);
  return note;
}

void Inquiry::serve(const Activity& activity, const Channels& channels) {
  for (; listening_->is_done(); listen()) {
    if (!incoming_.is_answer) {
      send(answer(incoming_, activity, channels), incoming_.sender);
    } else if (incoming_.round == round_) {
      answers_[incoming_.sender] = incoming_;
    }
  }
  std::erase_if(outgoing_, [](const auto& sending) { return sending.second->is_done(); });
}

void Inquiry::ask(const Request& request, bool whole_group) {
  const GroupState& group = *request.plan().group;
  std::set<int> ranks;
  for (const Request::Awaited message : request.awaited()) ranks.insert(message.world_rank);
  if (ranks.empty() && whole_group) ranks.insert(group.members.begin(), group.members.end());
  ranks.erase(transport_.rank());
  ++round_;
  answers_.clear();
  asked_.assign(ranks.begin(), ranks.end());
  for (const int rank : asked_) send({.round = round_, .group = group.id}, rank);
}

std::string Inquiry::hopeless(const Request& request, const Channels& channels) const {
  std::map<int, std::string> reasons;
  for (const auto [rank, is_unheard] : request.awaited()) {
    const auto found = answers_.find(rank);
    if (found == answers_.end()) continue;
    const Note& note = found->second;
    const auto shared = channels.find(note.waits_in_group);
    const bool waits_for_this_rank =
        note.awaits_asker ||
        (shared != channels.end() && shared->second.collectives <= note.waits_in_collective);
    if (note.has_exited || (is_unheard && waits_for_this_rank)) reasons[rank] = note.activity.str();
  }
  std::string lines;
  for (const auto& [rank, reason] : reasons) lines += fmt::format("\n  rank {}: {}", rank, reason);
  return lines;
}

std::string Inquiry::absent(const Request& request) const {
  std::map<std::string, std::vector<int>> by_activity;
  for (const int rank : asked_) {
    const auto found = answers_.find(rank);
    if (found == answers_.end()) {
      by_activity["does not answer"].push_back(rank);
    } else if (!request.is_being_checked() || found->second.collectives <= request.number()) {
      by_activity[found->second.activity.str()].push_back(rank);
    }
  }
  std::string lines;
  for (const auto& [activity, ranks] : by_activity) {
    lines += fmt::format("\n  {}: {}", name_ranks(ranks), activity);
  }
  return lines;
}

}  // namespace plait::distributed
