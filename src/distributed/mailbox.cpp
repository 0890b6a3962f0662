#include "distributed/mailbox.h"

#include <algorithm>

namespace plait::distributed {
namespace {

using Kind = Step::Kind;

/// A send up to this size never waits for its receive.
constexpr int64_t kMostBufferedBytes = int64_t{64} << 10;

bool goes_with(const Mailbox::Header& wanted, const Mailbox::Header& header) {
  return wanted.group == header.group && wanted.tag == header.tag &&
         (wanted.sender == Step::kAnyRank || wanted.sender == header.sender);
}

}  // namespace

Mailbox::Mailbox(Transport& transport, const std::vector<int>& world)
    : transport_(transport), headers_(transport.connect(world)), data_(transport.connect(world)) {
  listen();
}

void Mailbox::listen() {
  listening_ =
      transport_.start(headers_, {Kind::Receive, sizeof(Header), Step::kAnyRank}, &incoming_);
}

int Mailbox::claim_data_tag(int receiver) {
  std::set<int>& busy = busy_tags_[receiver];
  const int largest = transport_.largest_tag();
  if (std::ssize(busy) == largest) return 0;
  last_tag_ = last_tag_ % largest + 1;
  while (!busy.insert(last_tag_).second) last_tag_ = last_tag_ % largest + 1;
  return last_tag_;
}

std::unique_ptr<Mailbox::Sending> Mailbox::send(const Header& header, int receiver,
                                                std::byte* memory) {
  auto sending = std::make_unique<Sending>(Sending{header, receiver});
  Header& own = sending->header;
  own.sender = transport_.rank();
  if (own.group != kNotes) {
    own.serial = ++sent_[receiver];
    if (own.bytes > kMostBufferedBytes) own.data_tag = claim_data_tag(receiver);
  }
  sending->of_header = transport_.start(headers_, {Kind::Send, sizeof(Header), receiver}, &own);
  Step data{Kind::Send, own.bytes, receiver, own.data_tag};
  data.awaits_receive = own.data_tag != 0;
  sending->of_data = transport_.start(data_, data, memory);
  return sending;
}

bool Mailbox::is_done(const Sending& sending) {
  if (!sending.of_header->is_done() || !sending.of_data->is_done()) return false;
  if (sending.header.data_tag != 0) busy_tags_[sending.receiver].erase(sending.header.data_tag);
  return true;
}

std::unique_ptr<Mailbox::Receiving> Mailbox::receive(const Header& wanted, std::byte* memory) {
  auto receiving = std::make_unique<Receiving>(Receiving{wanted, memory});
  const auto found = std::ranges::find_if(
      unclaimed_, [&](const Letter& letter) { return goes_with(wanted, letter.header); });
  if (found == unclaimed_.end()) {
    unanswered_.push_back(receiving.get());
  } else {
    pair(*receiving, std::move(*found));
    unclaimed_.erase(found);
  }
  return receiving;
}

bool Mailbox::is_done(const Receiving& receiving) {
  const std::optional<Letter>& letter = receiving.letter;
  if (!letter || !letter->of_data->is_done()) return false;
  if (letter->header.bytes == receiving.wanted.bytes) {
    std::ranges::copy(letter->spare, receiving.memory);
  }
  return true;
}

void Mailbox::take_in(Letter& letter, std::byte* memory) {
  const Header& header = letter.header;
  if (memory == nullptr) letter.spare.resize(header.bytes);
  Step data{Kind::Receive, header.bytes, header.sender, header.data_tag};
  data.awaits_receive = header.data_tag != 0;
  letter.of_data = transport_.start(data_, data, memory != nullptr ? memory : letter.spare.data());
}

void Mailbox::pair(Receiving& receiving, Letter letter) {
  if (!letter.of_data) {
    take_in(letter, letter.header.bytes == receiving.wanted.bytes ? receiving.memory : nullptr);
  }
  receiving.letter = std::move(letter);
}

void Mailbox::advance() {
  for (; listening_->is_done(); listen()) {
    Letter letter{incoming_};
    if (incoming_.group != kNotes) heard_[incoming_.sender] = incoming_.serial;
    const auto found = std::ranges::find_if(
        unanswered_, [&](const Receiving* open) { return goes_with(open->wanted, incoming_); });
    if (found == unanswered_.end()) {
      if (incoming_.data_tag == 0) take_in(letter, nullptr);
      unclaimed_.push_back(std::move(letter));
    } else {
      pair(**found, std::move(letter));
      unanswered_.erase(found);
    }
  }
}

std::set<std::pair<int, int64_t>> Mailbox::held_up() const {
  std::set<std::pair<int, int64_t>> all;
  for (const Letter& letter : unclaimed_) {
    if (!letter.of_data) all.emplace(letter.header.sender, letter.header.serial);
  }
  return all;
}

}  // namespace plait::distributed
