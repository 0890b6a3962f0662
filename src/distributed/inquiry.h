#pragma once

#include <chrono>
#include <cstdint>
#include <list>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "distributed/deadlock.h"
#include "distributed/request.h"

namespace plait::distributed {

using Channels = std::map<uint64_t, Channel>;

/// What this rank is doing.
struct Activity {
  const Request* waits_for = nullptr;
  /// How many waits it has begun.
  int64_t waits = 0;
  bool has_exited = false;
  /// The signature of the last operation that was no collective.
  std::string last_exchange;
};

/// Finds out why a wait is long. Ranks report their long waits to rank 0, which tells those that
/// will never end. The progress threads do this, whatever the programs do. It also spreads the
/// news of abandoned operations.
class Inquiry {
 public:
  Inquiry(Mailbox& mailbox, const Activity& activity, const Channels& channels, int world_size);

  /// Takes in other ranks' notes, and answers them.
  void serve();

  /// Tells rank 0 of the present wait or the exit, unless it knows all of that already.
  void report();
  /// For the end of each wait.
  void withdraw();
  /// Empty unless the present wait will never end. Then a line for each rank that is stuck.
  std::string verdict() const { return verdict_wait_ == activity_.waits ? verdict_ : ""; }

  /// Closes the request's lane on all ranks of its group.
  void close(const Request& request, const std::string& reason);
  /// Empty unless the request's lane is closed. Then the error for it.
  std::string refusal(const Request& request) const;

  /// Forgets earlier answers, and asks what the ranks do that the request needs.
  void ask(const Request& request);
  bool has_all_answers() const { return answers_.size() == asked_.size(); }
  /// Lines for the ranks that were asked and hold the request up.
  std::string absent(const Request& request) const;

 private:
  struct Note;
  using Bytes = std::vector<uint8_t>;

  Report own_report() const;
  void listen();
  void send(Bytes note, int rank);
  void read(Note note, int sender);
  void judge();

  Mailbox& mailbox_;
  const Activity& activity_;
  const Channels& channels_;
  int world_size_;
  std::unique_ptr<Mailbox::Receiving> listening_;
  std::list<std::pair<Bytes, std::unique_ptr<Mailbox::Sending>>> outgoing_;

  Bytes last_report_;
  int64_t verdict_wait_ = -1;
  std::string verdict_;
  /// The lanes in which an operation was abandoned, each with the reason.
  std::map<Lane, std::string> closed_;

  int64_t round_ = 0;
  std::vector<int> asked_;
  std::map<int, Report> answers_;

  /// On rank 0.
  std::map<int, Report> reports_;
  bool has_news_ = false;
  std::chrono::steady_clock::time_point next_judgement_;
};

}  // namespace plait::distributed
