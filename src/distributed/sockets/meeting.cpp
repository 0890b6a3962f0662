#include "distributed/sockets/meeting.h"

#include <poll.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <charconv>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <list>
#include <random>
#include <utility>

#include "core/check.h"
#include "core/host.h"
#include "distributed/mailbox.h"
#include "distributed/plan.h"
#include "distributed/sockets/meeting_file.h"

namespace plait::distributed {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

/// Ranks send structs as they lie, so they need the same version and byte order.
uint64_t protocol() { return hash_of("plait " PLAIT_VERSION " over sockets"); }

/// Where a rank listens for the ranks above it.
struct Seat {
  Address address;
  uint32_t machine = 0;
};

/// The first words on every connection.
struct Greeting {
  uint64_t protocol = 0;
  uint64_t job = 0;
  int32_t rank = 0;
  int32_t world_size = 0;
  Seat seat{};
};

/// What rank 0 answers. After `Complete` come the seats of all ranks.
struct Answer {
  enum class Kind : uint32_t { Waiting, Complete, OtherJob, Failed };

  uint64_t protocol = 0;
  /// The `job` of the greetings among the other ranks. Only this job's ranks learn it.
  uint64_t key = 0;
  Kind kind = Kind::Waiting;
  uint32_t unused = 0;
  /// The missing ranks, or the error.
  Text text{};
};

uint64_t random_key() {
  std::random_device source;
  return std::uniform_int_distribution<uint64_t>()(source);
}

/// The same for processes that share cores, also from different containers.
uint32_t this_machine() {
  std::string name;
  if (!(std::ifstream("/proc/sys/kernel/random/boot_id") >> name)) {
    std::array<char, 256> letters{};
    gethostname(letters.data(), letters.size() - 1);
    name = letters.data();
  }
  return static_cast<uint32_t>(hash_of(name));
}

class Deadline {
 public:
  explicit Deadline(Seconds length) : length_(length) {}

  double seconds() const { return length_.count(); }
  bool has_passed() const { return Clock::now() - start_ > length_; }

 private:
  Seconds length_;
  Clock::time_point start_ = Clock::now();
};

/// Waits a moment for any of the events, and lets Ctrl-C end the meeting.
bool pause_for(std::vector<pollfd> events) {
  constexpr int kMilliseconds = 20;
  const bool has_any = poll(events.data(), events.size(), kMilliseconds) > 0;
  host().check_interrupt_unlocked();
  return has_any;
}

pollfd event(const Socket& socket, int16_t kind) { return {socket.descriptor(), kind, 0}; }

/// These two return false if the connection ends or the deadline passes.
bool read_all(const Socket& socket, std::span<std::byte> room, const Deadline& deadline) {
  while (const std::optional<size_t> count = socket.read(room)) {
    room = room.subspan(*count);
    if (room.empty() || deadline.has_passed()) break;
    pause_for({event(socket, POLLIN)});
  }
  return room.empty();
}

bool write_all(const Socket& socket, std::span<const std::byte> bytes, const Deadline& deadline) {
  while (const std::optional<size_t> count = socket.write(bytes)) {
    bytes = bytes.subspan(*count);
    if (bytes.empty() || deadline.has_passed()) break;
    pause_for({event(socket, POLLOUT)});
  }
  return bytes.empty();
}

auto bytes_of(auto& value) { return std::as_writable_bytes(std::span(&value, 1)); }

/// A closed socket if that fails, with the reason in errno.
Socket connect_to(const Address& address, const Deadline& deadline) {
  Socket socket = Socket::connecting_to(address);
  if (!socket) return socket;
  bool has_answer = false;
  while (!(has_answer = pause_for({event(socket, POLLOUT)})) && !deadline.has_passed()) {
  }
  int failure = has_answer ? socket.failure() : ETIMEDOUT;
  // TCP connects a socket to itself if it picks as its own port the one that nobody listens on.
  if (failure == 0 && socket.own_address().str() == address.str()) failure = ECONNREFUSED;
  errno = failure;
  return failure == 0 ? std::move(socket) : Socket();
}

/// Takes connections, and reads their greetings side by side, so a silent one holds nobody up.
class Door {
 public:
  struct Visitor {
    Socket socket;
    Greeting greeting{};
    size_t received = 0;
  };

  /// Listens at the first of the addresses that is this host's.
  Door(const std::vector<Address>& addresses, int world_size)
      : most_visitors_(world_size + kMostStrangers) {
    for (const Address& address : addresses) {
      listener_ = Socket::listening_at(address);
      if (listener_) return;
      const int failure = errno;
      PLAIT_CHECK(failure == EADDRNOTAVAIL || failure == EAFNOSUPPORT,
                  "init_process_group: expected a port that is free, but cannot listen at {} ({}); "
                  "choose another MASTER_PORT",
                  address.str(), std::strerror(failure));
    }
    fail("init_process_group: expected an address of rank 0's host, but got {}",
         addresses[0].host());
  }

  Address address() const { return listener_.own_address(); }

  /// Waits a moment, and returns those that have greeted in plait's protocol.
  std::list<Visitor> admit() {
    std::vector<pollfd> events = {event(listener_, POLLIN)};
    for (const Visitor& visitor : visitors_) events.push_back(event(visitor.socket, POLLIN));
    pause_for(std::move(events));
    for (size_t i = 0; i < kMostStrangers; ++i) {
      Socket socket = listener_.accept();
      PLAIT_CHECK(socket || errno != EMFILE,
                  "init_process_group: expected room for a connection to each rank, but the "
                  "process has too many open files; raise ulimit -n");
      if (!socket) break;
      visitors_.push_back({std::move(socket)});
    }
    std::list<Visitor> greeted;
    for (auto next = visitors_.begin(); next != visitors_.end();) {
      const auto visitor = next++;
      const auto count =
          visitor->socket.read(bytes_of(visitor->greeting).subspan(visitor->received));
      if (count && (visitor->received += *count) < sizeof(Greeting)) continue;
      if (count && visitor->greeting.protocol == protocol()) greeted.push_back(std::move(*visitor));
      visitors_.erase(visitor);
    }
    while (visitors_.size() > most_visitors_) visitors_.pop_front();
    return greeted;
  }

 private:
  static constexpr size_t kMostStrangers = 64;

  size_t most_visitors_;
  Socket listener_;
  std::list<Visitor> visitors_;
};

class Attendee {
 public:
  Attendee(const Meeting& meeting, Seconds timeout)
      : meeting_(meeting),
        deadline_(timeout),
        sockets_(meeting.world_size),
        seats_(meeting.world_size) {
    seats_[meeting.rank].machine = this_machine();
  }

  Connections attend() && {
    meeting_.rank == 0 ? preside() : join();
    const auto local_size = std::ranges::count(seats_, this_machine(), &Seat::machine);
    return {std::move(sockets_), static_cast<int>(local_size)};
  }

 private:
  std::vector<Address> named_addresses() const {
    std::vector<Address> addresses = Address::resolve(meeting_.host, meeting_.port);
    PLAIT_CHECK_AS(
        ValueError, !addresses.empty(),
        "init_process_group: expected the name or address of rank 0's host, but got '{}'",
        meeting_.host);
    return addresses;
  }

  /// The ranks above this one that it has no connection to.
  std::vector<int> missing() const {
    std::vector<int> ranks;
    for (int rank = meeting_.rank + 1; rank < meeting_.world_size; ++rank) {
      if (!sockets_[rank]) ranks.push_back(rank);
    }
    return ranks;
  }

  bool is_missing(int rank) const {
    return rank > meeting_.rank && rank < meeting_.world_size && !sockets_[rank];
  }

  std::string lateness(const std::string& ranks, const std::string& place) const {
    return fmt::format("{} of {} did not come to {} within {:g} s", ranks, meeting_.world_size,
                       place, deadline_.seconds());
  }

  /// A connection that has ended is noticed when it is next read.
  static void answer(const Socket& socket, Answer::Kind kind, const std::string& text,
                     uint64_t key = 0) {
    Answer answer{protocol(), key, kind, 0, Text(text)};
    if (socket) write_all(socket, bytes_of(answer), Deadline(1s));
  }

  [[noreturn]] void call_off(const std::string& reason) const {
    for (const Socket& socket : sockets_) answer(socket, Answer::Kind::Failed, reason);
    fail("init_process_group: {}", reason);
  }

  void seat(Door::Visitor& visitor, uint64_t job) {
    const Greeting& greeting = visitor.greeting;
    if (greeting.job != job || greeting.world_size != meeting_.world_size) {
      answer(visitor.socket, Answer::Kind::OtherJob,
             fmt::format("another job, of {} ranks", meeting_.world_size));
    } else if (!is_missing(greeting.rank)) {
      answer(visitor.socket, Answer::Kind::Failed,
             fmt::format("expected one process for each rank, but the job has a rank {} already",
                         greeting.rank));
    } else {
      seats_[greeting.rank] = greeting.seat;
      sockets_[greeting.rank] = std::move(visitor.socket);
    }
  }

  void await_all_ranks() {
    Door door(named_addresses(), meeting_.world_size);
    uint64_t job = hash_of(meeting_.job);
    std::optional<MeetingFile> file;
    if (!meeting_.file.empty()) {
      const uint64_t key = random_key();
      file.emplace(meeting_.file, MeetingFile::Contents{door.address(), key});
      job ^= key;
    }
    for (std::vector<int> announced = missing(); true;) {
      for (Door::Visitor& visitor : door.admit()) seat(visitor, job);
      const std::vector<int> absent = missing();
      if (absent.empty()) return;
      const std::string names = name_ranks(absent);
      if (deadline_.has_passed()) call_off(lateness(names, door.address().str()));
      // A rank that came before rank 0 reaches its timeout first, and must name them itself.
      const bool has_news = std::exchange(announced, absent) != absent;
      for (int rank = 1; rank < meeting_.world_size; ++rank) {
        if (has_news) answer(sockets_[rank], Answer::Kind::Waiting, names);
        std::byte none{};
        if (!sockets_[rank] || sockets_[rank].read({&none, 1})) continue;
        call_off(fmt::format("rank {} gave up or died, while {} of {} did not come to {}", rank,
                             names, meeting_.world_size, door.address().str()));
      }
    }
  }

  void preside() {
    await_all_ranks();
    const uint64_t key = random_key();
    for (int rank = 1; rank < meeting_.world_size; ++rank) {
      answer(sockets_[rank], Answer::Kind::Complete, "", key);
      PLAIT_CHECK(write_all(sockets_[rank], std::as_bytes(std::span(seats_)), Deadline(kLinkTime)),
                  "init_process_group: rank {} gave up or died during the meeting", rank);
    }
  }

  Greeting greeting(uint64_t job) const {
    return {protocol(), job, meeting_.rank, meeting_.world_size, seats_[meeting_.rank]};
  }

  /// Returns false, with a reason in `obstacle_`, if this job's rank 0 is not there yet.
  bool visit(const Address& address, uint64_t job) {
    Socket socket = connect_to(address, deadline_);
    if (!socket) {
      const int failure = errno;
      obstacle_ = fmt::format("{} ({})", address.str(), std::strerror(failure));
      return false;
    }
    // The others reach this rank through the interface by which it reaches rank 0.
    Address own = socket.own_address();
    own.set_port(0);
    Door door({own}, meeting_.world_size);
    seats_[meeting_.rank].address = door.address();
    Greeting hello = greeting(job);
    write_all(socket, bytes_of(hello), deadline_);
    std::string absent;
    for (Answer heard;
         read_all(socket, bytes_of(heard), deadline_) && heard.protocol == protocol();) {
      const std::string text = heard.text.str();
      if (heard.kind == Answer::Kind::Waiting) {
        absent = text;
      } else if (heard.kind == Answer::Kind::Complete) {
        sockets_[0] = std::move(socket);
        link_up(door, heard.key);
        return true;
      } else {
        PLAIT_CHECK(heard.kind == Answer::Kind::OtherJob, "init_process_group: {}", text);
        // A file may be left from an earlier job, until rank 0 rewrites it.
        PLAIT_CHECK(!meeting_.file.empty(),
                    "init_process_group: expected rank 0 of this job of {} ranks at {}, but found "
                    "{}; check WORLD_SIZE, or choose another MASTER_PORT",
                    meeting_.world_size, address.str(), text);
        obstacle_ = fmt::format("{} (found {})", address.str(), text);
        return false;
      }
    }
    PLAIT_CHECK(absent.empty(), "init_process_group: {}",
                deadline_.has_passed() ? lateness(absent, address.str())
                                       : "rank 0 gave up or died while it waited for " + absent);
    obstacle_ = address.str() + " (what listens there is no rank of this version of plait)";
    return false;
  }

  void join() {
    const uint64_t job = hash_of(meeting_.job);
    const bool has_file = !meeting_.file.empty();
    const std::vector<Address> addresses = has_file ? std::vector<Address>() : named_addresses();
    obstacle_ = fmt::format("'{}'", meeting_.file);
    for (; !deadline_.has_passed(); pause_for({})) {
      const auto contents = has_file ? MeetingFile::read(meeting_.file) : std::nullopt;
      if (contents && visit(contents->address, job ^ contents->key)) return;
      for (const Address& address : addresses) {
        if (visit(address, job)) return;
      }
    }
    fail("init_process_group: {}", lateness("rank 0", obstacle_));
  }

  /// Connects to the ranks below, and takes the connections of those above.
  void link_up(Door& door, uint64_t key) {
    const Deadline deadline(kLinkTime);
    PLAIT_CHECK(read_all(sockets_[0], std::as_writable_bytes(std::span(seats_)), deadline),
                "init_process_group: rank 0 gave up or died during the meeting");
    Greeting hello = greeting(key);
    for (int rank = 1; rank < meeting_.rank; ++rank) {
      sockets_[rank] = connect_to(seats_[rank].address, deadline);
      if (sockets_[rank] && write_all(sockets_[rank], bytes_of(hello), deadline)) continue;
      const int failure = errno;
      fail("init_process_group: rank {} cannot reach rank {} at {} ({})", meeting_.rank, rank,
           seats_[rank].address.str(), std::strerror(failure));
    }
    while (!missing().empty()) {
      PLAIT_CHECK(
          !deadline.has_passed(),
          "init_process_group: {} met rank 0, but did not reach rank {} at {} within {:g} s",
          name_ranks(missing()), meeting_.rank, door.address().str(), deadline.seconds());
      for (Door::Visitor& visitor : door.admit()) {
        const int rank = visitor.greeting.rank;
        if (visitor.greeting.job == key && is_missing(rank)) {
          sockets_[rank] = std::move(visitor.socket);
        }
      }
    }
  }

  /// Once all ranks have come, none has a reason to be slow.
  static constexpr Seconds kLinkTime = 15s;

  const Meeting& meeting_;
  Deadline deadline_;
  std::vector<Socket> sockets_;
  std::vector<Seat> seats_;
  std::string obstacle_;
};

}  // namespace

Meeting Meeting::from_environment(int rank, int world_size) {
  const auto text_in = [](const char* variable) -> std::string {
    const char* text = std::getenv(variable);
    return text != nullptr ? text : "";
  };
  Meeting meeting{rank, world_size};
  if (const std::string host = text_in("MASTER_ADDR"); !host.empty()) meeting.host = host;
  const std::string port = text_in("MASTER_PORT");
  const char* end = port.data() + port.size();
  const auto [last, error] = std::from_chars(port.data(), end, meeting.port);
  PLAIT_CHECK_AS(ValueError, error == std::errc() && last == end,
                 "init_process_group: expected in MASTER_PORT the port at which the ranks meet, "
                 "but got '{}'",
                 port);
  meeting.job = text_in("TORCHELASTIC_RUN_ID");
  return meeting;
}

Connections connect_ranks(const Meeting& meeting, Seconds timeout) {
  constexpr int kLastPort = 65535;
  PLAIT_CHECK_AS(
      ValueError, meeting.port >= (meeting.file.empty() ? 1 : 0) && meeting.port <= kLastPort,
      "init_process_group: expected a port from 1 to {}, but got {}", kLastPort, meeting.port);
  return Attendee(meeting, timeout).attend();
}

}  // namespace plait::distributed
