#include "distributed/request.h"

#include <utility>

#include "core/check.h"

namespace plait::distributed {
namespace {

using Kind = Step::Kind;

std::array<uint64_t, 2> hashes_of(std::string_view signature) {
  return {hash_of(signature), ~hash_of(signature)};
}

std::unique_ptr<Storage> host_memory(Backend& backend, size_t bytes) {
  const std::shared_ptr<void> pinned = backend.allocate_pinned(bytes);
  if (!pinned) return std::make_unique<Storage>(bytes, Device());
  return std::make_unique<Storage>(pinned.get(), bytes, [pinned] {});
}

}  // namespace

Request::Request(std::shared_ptr<const Plan> plan, Backend& backend, std::string signature)
    : plan_(std::move(plan)),
      signature_(std::move(signature)),
      memory_(host_memory(backend, plan_->bytes)) {}

void Request::start(Transport& transport, Channel& channel) {
  transport_ = &transport;
  channel_ = &channel;
  if (!plan_->is_collective) return begin_moves();
  stage_ = Stage::Checking;
  number_ = channel.collectives++;
  hashes_ = hashes_of(signature_);
  check_ = transport.start(channel.checks,
                           {Kind::AllReduce, sizeof(hashes_), 0, 0, DType::Int64, ReduceOp::Max},
                           hashes_.data());
}

void Request::begin_moves() {
  stage_ = Stage::Moving;
  for (const Plan::Move& move : plan_->moves) {
    Moving& moving = moves_.emplace_back(Moving{move});
    Step step = move.step;
    if (step.kind == Kind::Send) {
      step.tag = channel_->next_tag = (channel_->next_tag + 1) % Plan::kTagCount;
      moving.header = {hash_of(move.signature), step.bytes, plan_->group->rank, step.tag,
                       Text(move.signature)};
    }
    if (step.kind == Kind::Send || step.kind == Kind::Receive) {
      moving.of_header = transport_->start(
          channel_->checks, {step.kind, sizeof(Header), step.peer, move.step.tag}, &moving.header);
    }
    if (step.kind != Kind::Receive) {
      moving.of_data = transport_->start(channel_->data, step, memory() + move.first_byte);
    }
  }
}

void Request::receive_data(Moving& moving) {
  const Header& header = moving.header;
  const GroupState& group = *plan_->group;
  std::byte* destination = memory() + moving.move.first_byte;
  if (header.hash != hash_of(moving.move.signature) || header.bytes != moving.move.step.bytes) {
    error_ = disagreement(plan_->name, {group.members[group.rank], group.members[header.source]},
                          {moving.move.signature, header.signature.str()});
    moving.refused.resize(header.bytes);
    destination = moving.refused.data();
  }
  source_ = header.source;
  moving.of_data = transport_->start(
      channel_->data, {Kind::Receive, header.bytes, header.source, header.tag}, destination);
}

void Request::advance(bool is_first) {
  const GroupState& group = *plan_->group;
  if (stage_ == Stage::Checking && check_->is_done() && is_first) {
    if (hashes_ == hashes_of(signature_)) {
      begin_moves();
    } else {
      stage_ = Stage::Explaining;
      signatures_.assign(group.size(), Text(signature_));
      check_ =
          transport_->start(channel_->data, {Kind::AllGather, sizeof(Text)}, signatures_.data());
    }
  }
  if (stage_ == Stage::Explaining && check_->is_done()) {
    std::vector<std::string> said;
    said.reserve(signatures_.size());
    for (const Text& text : signatures_) said.push_back(text.str());
    error_ = disagreement(plan_->name, group.members, said);
    stage_ = Stage::Done;
  }
  if (stage_ != Stage::Moving) return;
  bool are_done = true;
  for (Moving& moving : moves_) {
    if (!moving.is_done && (!moving.of_header || moving.of_header->is_done())) {
      if (!moving.of_data) receive_data(moving);
      moving.is_done = moving.of_data->is_done();
    }
    are_done = are_done && moving.is_done;
  }
  if (are_done) stage_ = Stage::Done;
}

std::vector<Request::Awaited> Request::awaited() const {
  std::vector<Awaited> all;
  for (const Moving& moving : moves_) {
    const int peer = moving.move.step.peer;
    if (moving.is_done || !moving.of_header || peer == Step::kAnyRank) continue;
    all.push_back({plan_->group->members[peer], !moving.of_data});
  }
  return all;
}

}  // namespace plait::distributed
