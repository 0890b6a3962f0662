#include "distributed/inquiry.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <set>
#include <utility>

#include "core/check.h"

namespace plait::distributed {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Needs, group, group_size, collective, senders, receivers)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Report, activity, has_exited, wait, needs, collectives, sent,
                                   heard, held_up)

struct Inquiry::Note {
  enum class Kind : uint8_t { Question, Answer, LongWait, Withdrawal, Verdict, Closure };

  Kind kind = Kind::Question;
  /// The round of a question and its answer, or the wait that a verdict is on.
  int64_t number = 0;
  Report report{};
  std::string verdict{};
  /// Those that a verdict or a closure closes, and why.
  std::set<Lane> lanes{};
  std::string reason{};

  NLOHMANN_DEFINE_TYPE_INTRUSIVE(Note, kind, number, report, verdict, lanes, reason)

  Bytes encoded() const { return nlohmann::json::to_cbor(*this); }
};

Inquiry::Inquiry(Mailbox& mailbox, const Activity& activity, const Channels& channels,
                 int world_size)
    : mailbox_(mailbox), activity_(activity), channels_(channels), world_size_(world_size) {
  listen();
}

void Inquiry::listen() { listening_ = mailbox_.receive({}, nullptr); }

void Inquiry::send(Bytes note, int rank) {
  auto& [kept, sending] = outgoing_.emplace_back(std::move(note), nullptr);
  sending =
      mailbox_.send({.bytes = std::ssize(kept)}, rank, reinterpret_cast<std::byte*>(kept.data()));
}

Report Inquiry::own_report() const {
  Report report{.activity = activity_.has_exited ? "has exited" : "is not communicating",
                .has_exited = activity_.has_exited,
                .wait = activity_.waits,
                .sent = mailbox_.sent(),
                .heard = mailbox_.heard(),
                .held_up = mailbox_.held_up()};
  for (const auto& [id, channel] : channels_) report.collectives[id] = channel.collectives;
  if (const Request* request = activity_.waits_for) {
    report.activity = "waits in " + Text(request->signature()).str();
    report.needs = request->needs();
  }
  if (!activity_.last_exchange.empty() && !report.activity.ends_with(activity_.last_exchange)) {
    report.activity += ", after " + activity_.last_exchange;
  }
  return report;
}

void Inquiry::serve() {
  for (; Mailbox::is_done(*listening_); listen()) {
    const Mailbox::Letter& letter = listening_->letter.value();
    const auto* first = reinterpret_cast<const uint8_t*>(letter.spare.data());
    read(nlohmann::json::from_cbor(first, first + letter.spare.size()).get<Note>(),
         letter.header.sender);
  }
  if (has_news_ && std::chrono::steady_clock::now() >= next_judgement_) judge();
  std::erase_if(outgoing_, [&](const auto& note) { return mailbox_.is_done(*note.second); });
}

void Inquiry::read(Note note, int sender) {
  switch (note.kind) {
    case Note::Kind::Question:
      return send(Note{Note::Kind::Answer, note.number, own_report()}.encoded(), sender);
    case Note::Kind::Answer:
      if (note.number == round_) answers_[sender] = std::move(note.report);
      return;
    case Note::Kind::LongWait:
      reports_[sender] = std::move(note.report);
      has_news_ = true;
      return;
    case Note::Kind::Withdrawal:
      reports_.erase(sender);
      return;
    case Note::Kind::Verdict:
      verdict_wait_ = note.number;
      verdict_ = std::move(note.verdict);
      [[fallthrough]];
    case Note::Kind::Closure:
      for (const Lane& lane : note.lanes) closed_.try_emplace(lane, note.reason);
  }
}

void Inquiry::report() {
  Bytes note = Note{Note::Kind::LongWait, 0, own_report()}.encoded();
  if (note == last_report_) return;
  last_report_ = note;
  send(std::move(note), 0);
}

void Inquiry::withdraw() {
  if (!std::exchange(last_report_, {}).empty()) send(Note{Note::Kind::Withdrawal}.encoded(), 0);
}

void Inquiry::judge() {
  // The reports of many ranks come in a burst, and are judged together.
  constexpr std::chrono::milliseconds kPause(250);
  has_news_ = false;
  const std::vector<int> stuck = find_stuck(reports_);
  std::vector<std::string> activities;
  activities.reserve(stuck.size());
  for (const int rank : stuck) activities.push_back(reports_[rank].activity);
  const std::string lines = list_sides(stuck, activities);
  // A rank learns of all the lanes with its verdict, so it cannot go on and join another's call.
  std::set<Lane> lanes;
  std::map<int, int64_t> waits;
  for (const int rank : stuck) {
    const Report& report = reports_[rank];
    if (report.has_exited) continue;
    lanes.emplace(report.needs.group, report.needs.collective >= 0);
    waits[rank] = report.wait;
    reports_.erase(rank);
  }
  const std::string reason = "ranks would wait for ever" + lines;
  for (int rank = 0; rank < world_size_ && !lanes.empty(); ++rank) {
    const auto wait = waits.find(rank);
    const Note note = wait == waits.end()
                          ? Note{.kind = Note::Kind::Closure, .lanes = lanes, .reason = reason}
                          : Note{Note::Kind::Verdict, wait->second, {}, lines, lanes, reason};
    send(note.encoded(), rank);
  }
  next_judgement_ = std::chrono::steady_clock::now() + kPause;
}

void Inquiry::close(const Request& request, const std::string& reason) {
  if (!closed_.try_emplace(request.lane(), reason).second) return;
  const Note note{.kind = Note::Kind::Closure, .lanes = {request.lane()}, .reason = reason};
  for (const int rank : request.plan().group->members) send(note.encoded(), rank);
}

std::string Inquiry::refusal(const Request& request) const {
  const auto found = closed_.find(request.lane());
  if (found == closed_.end()) return "";
  const Plan& plan = request.plan();
  return fmt::format(
      "{}: group {} takes no more {}, since one was abandoned and could be paired with the wrong "
      "call; use another group, or restart the job. The cause: {}",
      plan.name, plan.group->name, plan.is_collective ? "collectives" : "messages", found->second);
}

void Inquiry::ask(const Request& request) {
  const GroupState& group = *request.plan().group;
  const Needs needs = request.needs();
  std::set<int> ranks(needs.senders.begin(), needs.senders.end());
  for (const auto& [receiver, serial] : needs.receivers) ranks.insert(receiver);
  if (ranks.empty() || ranks.erase(Step::kAnyRank) > 0) {
    ranks.insert(group.members.begin(), group.members.end());
  }
  ranks.erase(group.members[group.rank]);
  ++round_;
  answers_.clear();
  asked_.assign(ranks.begin(), ranks.end());
  const Bytes question = Note{Note::Kind::Question, round_}.encoded();
  for (const int rank : asked_) send(question, rank);
}

std::string Inquiry::absent(const Request& request) const {
  const Needs needs = request.needs();
  std::vector<int> ranks;
  std::vector<std::string> activities;
  for (const int rank : asked_) {
    const auto found = answers_.find(rank);
    const bool has_answered = found != answers_.end();
    if (has_answered && needs.collective >= 0 && found->second.collectives.contains(needs.group) &&
        found->second.collectives.at(needs.group) > needs.collective) {
      continue;
    }
    ranks.push_back(rank);
    activities.push_back(has_answered ? found->second.activity : "does not answer");
  }
  return list_sides(ranks, activities);
}

}  // namespace plait::distributed
