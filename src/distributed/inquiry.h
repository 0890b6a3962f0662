#pragma once

#include <cstdint>
#include <list>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "distributed/request.h"

namespace plait::distributed {

using Channels = std::map<uint64_t, Channel>;

/// What this rank is doing.
struct Activity {
  const Request* waits_for = nullptr;
  bool has_exited = false;
  /// The signature of the last operation that was no collective.
  std::string last_exchange;
};

/// Lets a rank that has waited long ask others what they are doing, to say whom it waits for and
/// why. Their progress threads answer, whatever their programs do.
class Inquiry {
 public:
  Inquiry(Transport& transport, const std::vector<int>& world);

  /// Takes in answers, and answers questions.
  void serve(const Activity& activity, const Channels& channels);

  /// Forgets earlier answers, and asks the other ends of the request's messages, or else with
  /// `whole_group` all the members.
  void ask(const Request& request, bool whole_group);
  bool has_all_answers() const { return answers_.size() == asked_.size(); }

  /// A line for each rank that by its answer will never do its part of the request's messages.
  std::string hopeless(const Request& request, const Channels& channels) const;
  /// Lines for the ranks that were asked and hold the request up.
  std::string absent(const Request& request) const;

 private:
  /// A question, or the answer to it.
  struct Note {
    bool is_answer = false;
    bool has_exited = false;
    /// Whether it waits for a message from the rank that asked.
    bool awaits_asker = false;
    int sender = 0;
    int64_t round = 0;
    /// A group, and how many of its collectives the answering rank has started.
    uint64_t group = 0;
    int64_t collectives = 0;
    /// The collective that it waits for others to join, if any.
    uint64_t waits_in_group = 0;
    int64_t waits_in_collective = -1;
    Text activity{};
  };

  static Note answer(const Note& question, const Activity& activity, const Channels& channels);
  void listen();
  void send(Note note, int rank);

  Transport& transport_;
  Transport::Communicator communicator_;
  Note incoming_;
  std::unique_ptr<Transport::Transfer> listening_;
  std::list<std::pair<Note, std::unique_ptr<Transport::Transfer>>> outgoing_;
  int64_t round_ = 0;
  std::vector<int> asked_;
  std::map<int, Note> answers_;
};

}  // namespace plait::distributed
