#pragma once

#include <poll.h>

#include <cstddef>
#include <cstdint>
#include <deque>
#include <list>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "distributed/sockets/socket.h"

namespace plait::distributed {

/// Carries tagged messages over one connection to each rank. A short message leaves at once, and is
/// kept until its receive starts. A long one leaves when the receiver has asked for it, and is read
/// straight into place. So no length from the wire decides how much is allocated or written.
class Switchboard {
 public:
  static constexpr size_t kMostShortBytes = size_t{64} << 10;

  /// A communicator and a tag. Between two ranks, messages with one label keep their order.
  using Label = std::pair<uint64_t, int64_t>;

  /// One end of a message. Both ends must agree on the length, and on `is_asked_for`.
  struct Parcel {
    /// A rank of the world. For the receive of a short message, it may be Step::kAnyRank.
    int peer;
    Label label;
    std::span<std::byte> memory;
    /// Whether even a short one waits for its receive.
    bool is_asked_for = false;
    bool is_done = false;
  };

  Switchboard(int rank, std::vector<Socket> sockets);

  std::shared_ptr<const Parcel> send(Parcel parcel);
  std::shared_ptr<const Parcel> receive(Parcel parcel);
  /// Moves what it can, after waiting at most so long. Returns whether there was anything.
  bool poll(int milliseconds = 0);

  /// What `poll` would wait for.
  const std::vector<pollfd>& events();

  /// What became of each rank that is gone. All that it sent has been taken in.
  const std::map<int, std::string>& departures() const { return departures_; }
  /// Delivers what is on its way, with `farewell` as the last words, and closes the connections.
  void close(std::string farewell);

 private:
  struct Frame {
    enum class Kind : uint64_t { Short, Request, Requested, Farewell };

    Kind kind;
    uint64_t communicator;
    int64_t tag;
    uint64_t bytes;
  };
  struct Outgoing {
    Frame frame;
    /// Null for a frame that carries nothing.
    std::shared_ptr<Parcel> parcel{};
    size_t written = 0;
  };
  /// The sends with one label that wait for requests, or the requests that wait for sends.
  struct Backlog {
    std::deque<std::shared_ptr<Parcel>> sends;
    int64_t requests = 0;
  };
  struct Link {
    Socket socket;
    std::deque<Outgoing> outgoing{};
    std::map<Label, Backlog> backlogs{};
    /// Holds the first `received` bytes of the next frames.
    std::vector<std::byte> inbox{};
    size_t received = 0;
    /// The long message that is being read, and the room that is left in it.
    std::shared_ptr<Parcel> filling{};
    std::span<std::byte> room{};
  };
  struct Early {
    int peer;
    std::vector<std::byte> bytes;
  };

  void release_sends(int peer, const Label& label);
  void write(int peer);
  void read(int peer);
  /// Returns how many bytes of the inbox it has used, and 0 if it needs more.
  size_t take_frame(int peer, std::span<const std::byte> bytes);
  std::shared_ptr<Parcel> claim_receive(int peer, const Label& label);
  void deliver(int peer, const Label& label, std::span<const std::byte> bytes);
  void fill(int peer, Parcel& parcel, std::span<const std::byte> bytes);
  void part_from(int peer, const std::string& fate);

  int rank_;
  std::vector<Link> links_;
  std::vector<pollfd> events_;
  /// Both oldest first.
  std::map<Label, std::list<std::shared_ptr<Parcel>>> receives_;
  std::map<Label, std::list<Early>> early_;
  std::map<int, std::string> departures_;
};

}  // namespace plait::distributed
