#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "core/memory.h"
#include "distributed/deadlock.h"
#include "distributed/mailbox.h"
#include "distributed/plan.h"

namespace plait::distributed {

/// A group's two communicators. Checks have their own, since a collective's data starts only after
/// its check, and by then other ranks may have started the next check.
struct Channel {
  std::shared_ptr<GroupState> group;
  Transport::Communicator checks;
  Transport::Communicator data;
  int64_t collectives = 0;
  /// The number of the latest one whose result the program has got.
  int64_t last_delivered = -1;
};

/// One run of a Plan. Ranks compare what they mean to do before any data is accepted, since MPI
/// would hang or misread it.
class Request {
 public:
  /// Its memory is pinned if the tensors' back end has such memory.
  Request(std::shared_ptr<const Plan> plan, Backend& backend, std::string signature,
          const Lineage& lineage = {});

  const Plan& plan() const { return *plan_; }
  const std::string& signature() const { return signature_; }
  std::byte* memory() const { return static_cast<std::byte*>(memory_.data()); }

  void start(Transport& transport, Mailbox& mailbox, Channel& channel);
  /// Does what can be done without waiting. Collectives must move their data in the order of their
  /// starts, so this one does only if it `is_first` of those that are still being checked. Returns
  /// whether it has reached a further stage.
  bool advance(bool is_first);

  bool is_being_checked() const { return stage_ == Stage::Checking; }
  bool is_done() const { return stage_ == Stage::Done; }
  /// It may be known before the request is done, which it then perhaps never is.
  const std::string& error() const { return error_; }
  /// The group's rank that the last message came from.
  int source() const { return source_; }
  Needs needs() const;
  /// Whether it cannot end without one of these ranks of the world. Ask right after `advance`.
  bool awaits_any(const std::map<int, std::string>& gone) const;
  Lane lane() const { return {plan_->group->id, plan_->is_collective}; }

  /// Gives it an error. It still goes on, since MPI cannot cancel a collective.
  void refuse(std::string error) { error_ = std::move(error); }
  /// Ends it without a trace, if it is a program's receive that no message has come for.
  bool withdraw();
  void note_delivery() const;
  /// Whether the program has got the result of a later collective of the group.
  bool is_overtaken() const { return plan_->is_collective && channel_->last_delivered > number_; }

 private:
  enum class Stage : uint8_t { Checking, Explaining, Moving, Done };

  /// One of the three is set until the move is done.
  struct Moving {
    std::unique_ptr<Transport::Transfer> collective{};
    std::unique_ptr<Mailbox::Sending> sending{};
    std::unique_ptr<Mailbox::Receiving> receiving{};
  };

  bool do_all_agree() const;
  void begin_moves();
  void check(const Mailbox::Receiving& receiving);
  void fail_with(const std::vector<int>& ranks, const std::vector<std::string>& said);

  std::shared_ptr<const Plan> plan_;
  std::string signature_;
  Lineage lineage_;
  Memory memory_;
  Transport* transport_ = nullptr;
  Mailbox* mailbox_ = nullptr;
  Channel* channel_ = nullptr;
  Stage stage_ = Stage::Done;
  /// Its place among the group's collectives.
  int64_t number_ = -1;
  int source_ = 0;
  std::string error_;
  /// The signature's hash and the lineage's two checksums, each followed by its complement. The
  /// ranks' maxima of these give the largest and the smallest of each.
  std::array<int64_t, 6> extremes_{};
  std::vector<Text> signatures_;
  std::unique_ptr<Transport::Transfer> check_;
  std::vector<Moving> moves_;
};

}  // namespace plait::distributed
