#pragma once

#include <array>
#include <cstdint>
#include <deque>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "core/storage.h"
#include "distributed/plan.h"

namespace plait::distributed {

/// Text of a fixed size, to be sent as it lies. It keeps the start of what is longer.
class Text {
 public:
  Text() = default;
  explicit Text(std::string_view text) { text.copy(letters_.data(), letters_.size() - 1); }
  std::string str() const { return letters_.data(); }

 private:
  std::array<char, 480> letters_{};
};

/// A group's two communicators. Checks have their own, since a collective's data starts only after
/// its check, and by then other ranks may have started the next check.
struct Channel {
  std::shared_ptr<GroupState> group;
  Transport::Communicator checks;
  Transport::Communicator data;
  int64_t collectives = 0;
  int next_tag = 0;
};

/// One run of a Plan. Ranks compare what they mean to do before any data is accepted, since MPI
/// would hang or misread it.
class Request {
 public:
  /// Its memory is pinned if the tensors' back end has such memory.
  Request(std::shared_ptr<const Plan> plan, Backend& backend, std::string signature);

  const Plan& plan() const { return *plan_; }
  const std::string& signature() const { return signature_; }
  std::byte* memory() const { return static_cast<std::byte*>(memory_->plain_buffer()); }

  void start(Transport& transport, Channel& channel);
  /// Does what can be done without waiting. Collectives must move their data in the order of their
  /// starts, so this one does only if it `is_first` of those that are still being checked.
  void advance(bool is_first);

  bool is_being_checked() const { return stage_ == Stage::Checking; }
  bool is_done() const { return stage_ == Stage::Done; }
  /// It may be known before the request is done, which it then perhaps never is.
  const std::string& error() const { return error_; }
  /// Its place among the group's collectives.
  int64_t number() const { return number_; }
  /// The group's rank that the last message came from.
  int source() const { return source_; }

  /// A message that is not through. `is_unheard` if it is a receive of which nothing has come.
  struct Awaited {
    int world_rank;
    bool is_unheard;
  };
  std::vector<Awaited> awaited() const;

 private:
  enum class Stage : uint8_t { Checking, Explaining, Moving, Done };

  /// Goes ahead of each message.
  struct Header {
    uint64_t hash;
    int64_t bytes;
    int source;
    /// The data's own, so that it can be received in any order.
    int tag;
    Text signature;
  };
  struct Moving {
    const Plan::Move& move;
    Header header{};
    std::unique_ptr<Transport::Transfer> of_header{};
    std::unique_ptr<Transport::Transfer> of_data{};
    /// Takes data that does not match, so that its sender is not left waiting.
    std::vector<std::byte> refused{};
    bool is_done = false;
  };

  void begin_moves();
  void receive_data(Moving& moving);

  std::shared_ptr<const Plan> plan_;
  std::string signature_;
  std::unique_ptr<Storage> memory_;
  Transport* transport_ = nullptr;
  Channel* channel_ = nullptr;
  Stage stage_ = Stage::Done;
  int64_t number_ = -1;
  int source_ = 0;
  std::string error_;
  /// The largest hash and the largest complement, which are this rank's only if all agree.
  std::array<uint64_t, 2> hashes_{};
  std::vector<Text> signatures_;
  std::unique_ptr<Transport::Transfer> check_;
  std::deque<Moving> moves_;
};

}  // namespace plait::distributed
