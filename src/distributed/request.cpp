#include "distributed/request.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "core/check.h"

namespace plait::distributed {
namespace {

using Kind = Step::Kind;

/// A lineage's tolerance in the integers that are reduced.
constexpr int64_t kToleratedSteps = 1000;

Memory host_memory(Backend& backend, size_t bytes) {
  const std::shared_ptr<void> pinned = backend.allocate_pinned(bytes);
  if (!pinned) return {bytes, Device()};
  return Memory::borrowed(pinned.get(), bytes, [pinned] {});
}

}  // namespace

Request::Request(std::shared_ptr<const Plan> plan, Backend& backend, std::string signature,
                 const Lineage& lineage)
    : plan_(std::move(plan)),
      signature_(std::move(signature)),
      lineage_(lineage),
      memory_(host_memory(backend, plan_->bytes)) {}

void Request::start(Transport& transport, Mailbox& mailbox, Channel& channel) {
  transport_ = &transport;
  mailbox_ = &mailbox;
  channel_ = &channel;
  if (!plan_->is_collective) return begin_moves();
  stage_ = Stage::Checking;
  number_ = channel.collectives++;
  const auto hash = static_cast<int64_t>(hash_of(signature_));
  const int64_t operands = std::llround(lineage_.operands / Lineage::kTolerance * kToleratedSteps);
  extremes_ = {hash, ~hash, lineage_.ops, ~lineage_.ops, operands, ~operands};
  if (lineage_.ops == 0) std::fill(extremes_.begin() + 2, extremes_.end(), INT64_MIN);
  check_ = transport.start(channel.checks,
                           {Kind::AllReduce, sizeof(extremes_), 0, 0, DType::Int64, ReduceOp::Max},
                           extremes_.data());
}

bool Request::do_all_agree() const {
  const auto& [hash, not_hash, ops, not_ops, operands, not_operands] = extremes_;
  const bool has_lineage = operands != INT64_MIN;
  return hash == ~not_hash &&
         (!has_lineage || (ops == ~not_ops && operands - ~not_operands <= kToleratedSteps));
}

void Request::begin_moves() {
  stage_ = Stage::Moving;
  const GroupState& group = *plan_->group;
  for (const auto& [step, first_byte, signature] : plan_->moves) {
    Moving& moving = moves_.emplace_back();
    std::byte* data = memory() + first_byte;
    if (step.kind != Kind::Send && step.kind != Kind::Receive) {
      moving.collective = transport_->start(channel_->data, step, data);
      continue;
    }
    const int peer = step.peer == Step::kAnyRank ? step.peer : group.members[step.peer];
    Mailbox::Header header{group.id,           step.tag, step.bytes,
                           hash_of(signature), lineage_, Text(signature)};
    if (step.kind == Kind::Send) {
      moving.sending = mailbox_->send(header, peer, data);
    } else {
      header.sender = peer;
      moving.receiving = mailbox_->receive(header, data);
    }
  }
}

void Request::fail_with(const std::vector<int>& ranks, const std::vector<std::string>& said) {
  error_ = disagreement(plan_->name, ranks, said);
  if (lineage_.ops == 0) return;
  error_ += "\nEvery rank must run the same ops on split tensors, with equal ordinary operands.";
}

void Request::check(const Mailbox::Receiving& receiving) {
  const std::vector<int>& members = plan_->group->members;
  const Mailbox::Header& wanted = receiving.wanted;
  const Mailbox::Header& header = receiving.letter.value().header;
  if (header.hash != wanted.hash || header.bytes != wanted.bytes ||
      !header.lineage.matches(lineage_)) {
    fail_with(
        {members[plan_->group->rank], header.sender},
        {wanted.signature.str() + lineage_.str(), header.signature.str() + header.lineage.str()});
  }
  source_ = static_cast<int>(std::ranges::find(members, header.sender) - members.begin());
}

bool Request::advance(bool is_first) {
  const Stage before = stage_;
  const GroupState& group = *plan_->group;
  if (stage_ == Stage::Checking && check_->is_done() && is_first) {
    if (do_all_agree()) {
      begin_moves();
    } else {
      stage_ = Stage::Explaining;
      signatures_.assign(group.size(), Text(signature_ + lineage_.str()));
      check_ =
          transport_->start(channel_->data, {Kind::AllGather, sizeof(Text)}, signatures_.data());
    }
  }
  if (stage_ == Stage::Explaining && check_->is_done()) {
    std::vector<std::string> said;
    said.reserve(signatures_.size());
    for (const Text& text : signatures_) said.push_back(text.str());
    fail_with(group.members, said);
    stage_ = Stage::Done;
  }
  if (stage_ != Stage::Moving) return stage_ != before;
  bool are_done = true;
  for (auto& [collective, sending, receiving] : moves_) {
    if (collective && collective->is_done()) collective.reset();
    if (sending && mailbox_->is_done(*sending)) sending.reset();
    if (receiving && Mailbox::is_done(*receiving)) check(*std::exchange(receiving, nullptr));
    are_done = are_done && !collective && !sending && !receiving;
  }
  if (are_done) stage_ = Stage::Done;
  return stage_ != before;
}

bool Request::withdraw() {
  if (plan_->name != "recv" || is_done() || !mailbox_->withdraw(*moves_[0].receiving)) return false;
  stage_ = Stage::Done;
  return true;
}

void Request::note_delivery() const {
  channel_->last_delivered = std::max(channel_->last_delivered, number_);
}

bool Request::awaits_any(const std::map<int, std::string>& gone) const {
  const auto holds_up = [&](const Transport::Transfer& transfer) {
    return std::ranges::any_of(gone, [&](const auto& rank) { return transfer.awaits(rank.first); });
  };
  if (stage_ != Stage::Moving) return !is_done() && holds_up(*check_);
  const GroupState& group = *plan_->group;
  const auto is_gone = [&](int rank) { return gone.contains(rank); };
  return std::ranges::any_of(moves_, [&](const Moving& moving) {
    const auto& [collective, sending, receiving] = moving;
    if (collective) return holds_up(*collective);
    if (!receiving) return sending && is_gone(sending->receiver);
    const int sender = (receiving->letter ? receiving->letter->header : receiving->wanted).sender;
    return sender == Step::kAnyRank
               ? std::ranges::count_if(group.members, is_gone) == group.size() - 1
               : is_gone(sender);
  });
}

Needs Request::needs() const {
  Needs needs{plan_->group->id, plan_->group->size(), is_being_checked() ? number_ : -1};
  // Once all have started a collective, its messages need nothing more of them.
  if (plan_->is_collective) return needs;
  for (const auto& [collective, sending, receiving] : moves_) {
    if (sending) needs.receivers.emplace_back(sending->receiver, sending->header.serial);
    if (receiving && !receiving->letter) needs.senders.push_back(receiving->wanted.sender);
  }
  return needs;
}

}  // namespace plait::distributed
