#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <list>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "distributed/lineage.h"
#include "distributed/transport.h"

namespace plait::distributed {

/// Text of a fixed size, to be sent as it lies. It keeps the start of what is longer.
class Text {
 public:
  Text() = default;
  explicit Text(std::string_view text) { text.copy(letters_.data(), letters_.size() - 1); }
  /// Bytes from another rank may lack the final zero.
  std::string str() const { return {letters_.begin(), std::ranges::find(letters_, 0)}; }

 private:
  std::array<char, 480> letters_{};
};

/// Carries all messages between ranks, which it knows by their numbers in the world. It pairs sends
/// with receives itself. So a tag need not be one of MPI's, and it is known exactly which messages
/// wait for another rank's program.
class Mailbox {
 public:
  /// The group of messages that are no part of the program.
  static constexpr uint64_t kNotes = 0;

  /// Goes ahead of each message. For a receive, it says what is expected.
  struct Header {
    uint64_t group = kNotes;
    int tag = 0;
    int64_t bytes = 0;
    uint64_t hash = 0;
    Lineage lineage{};
    Text signature{};
    int sender = Step::kAnyRank;
    /// Counts the program's messages from this sender to this receiver.
    int64_t serial = 0;
    /// MPI's tag for the data. With 0, the data is taken in at once. With any other, it stays with
    /// the sender until a receive claims it.
    int data_tag = 0;
  };
  struct Sending {
    Header header;
    int receiver;
    std::unique_ptr<Transport::Transfer> of_header{};
    std::unique_ptr<Transport::Transfer> of_data{};
  };
  /// A message whose header has come.
  struct Letter {
    Header header;
    /// Takes data that comes before its receive, or does not fit it.
    std::vector<std::byte> spare{};
    std::unique_ptr<Transport::Transfer> of_data{};
  };
  struct Receiving {
    Header wanted;
    std::byte* memory;
    std::optional<Letter> letter{};
  };

  Mailbox(Transport& transport, const std::vector<int>& world);

  /// The result and the memory must be kept until it is done.
  std::unique_ptr<Sending> send(const Header& header, int receiver, std::byte* memory);
  std::unique_ptr<Receiving> receive(const Header& wanted, std::byte* memory);
  /// Ends a receive, unless a message has been paired with it.
  bool withdraw(Receiving& receiving) { return unanswered_.remove(&receiving) > 0; }
  /// Not to be asked again once it is true.
  bool is_done(const Sending& sending);
  static bool is_done(const Receiving& receiving);

  /// Takes in the headers that have come.
  void advance();

  /// How many of the program's messages have left for each rank, and how many headers have come.
  const std::map<int, int64_t>& sent() const { return sent_; }
  const std::map<int, int64_t>& heard() const { return heard_; }
  /// The sender and serial of each message whose send waits for a receive here.
  std::set<std::pair<int, int64_t>> held_up() const;

 private:
  void listen();
  int claim_data_tag(int receiver);
  /// Without `memory`, into the spare.
  void take_in(Letter& letter, std::byte* memory);
  void pair(Receiving& receiving, Letter letter);

  Transport& transport_;
  Transport::Communicator headers_;
  Transport::Communicator data_;
  Header incoming_;
  std::unique_ptr<Transport::Transfer> listening_;
  /// Both oldest first.
  std::list<Letter> unclaimed_;
  std::list<Receiving*> unanswered_;
  std::map<int, int64_t> sent_;
  std::map<int, int64_t> heard_;
  /// For each receiver, those of the sends under way.
  std::map<int, std::set<int>> busy_tags_;
  int last_tag_ = 0;
};

}  // namespace plait::distributed
