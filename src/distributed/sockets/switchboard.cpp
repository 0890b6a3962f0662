#include "distributed/sockets/switchboard.h"

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <cstring>

#include "core/check.h"
#include "distributed/transport.h"

namespace plait::distributed {
namespace {

constexpr const char* kGarbled = "has sent something that is not plait's protocol";

bool waits_for_request(const Switchboard::Parcel& parcel) {
  return parcel.is_asked_for || parcel.memory.size() > Switchboard::kMostShortBytes;
}

/// Removes the oldest entry under the label that `fits`.
template <typename T>
std::optional<T> take_first(std::map<Switchboard::Label, std::list<T>>& lists,
                            const Switchboard::Label& label, const auto& fits) {
  const auto list = lists.find(label);
  if (list == lists.end()) return {};
  const auto found = std::ranges::find_if(list->second, fits);
  if (found == list->second.end()) return {};
  T taken = std::move(*found);
  list->second.erase(found);
  if (list->second.empty()) lists.erase(list);
  return taken;
}

std::string fate_after(int failure) {
  if (failure == 0 || failure == ECONNRESET || failure == EPIPE) {
    return "has ended without notice, as when it is killed or crashes";
  }
  return fmt::format("cannot be reached ({})", std::strerror(failure));
}

}  // namespace

Switchboard::Switchboard(int rank, std::vector<Socket> sockets)
    : rank_(rank), events_(sockets.size()) {
  links_.resize(sockets.size());
  for (size_t peer = 0; peer < sockets.size(); ++peer)
    links_[peer].socket = std::move(sockets[peer]);
}

std::shared_ptr<const Switchboard::Parcel> Switchboard::send(Parcel parcel) {
  const auto shared = std::make_shared<Parcel>(parcel);
  if (parcel.peer == rank_) {
    deliver(rank_, parcel.label, parcel.memory);
    shared->is_done = true;
  } else if (links_[parcel.peer].socket) {
    links_[parcel.peer].backlogs[parcel.label].sends.push_back(shared);
    release_sends(parcel.peer, parcel.label);
  }
  return shared;
}

std::shared_ptr<const Switchboard::Parcel> Switchboard::receive(Parcel parcel) {
  const auto shared = std::make_shared<Parcel>(parcel);
  const auto fits = [&](const Early& early) {
    return parcel.peer == Step::kAnyRank || parcel.peer == early.peer;
  };
  if (const std::optional<Early> early = take_first(early_, parcel.label, fits)) {
    fill(early->peer, *shared, early->bytes);
    return shared;
  }
  receives_[parcel.label].push_back(shared);
  if (waits_for_request(parcel) && links_.at(parcel.peer).socket) {
    const auto& [communicator, tag] = parcel.label;
    links_[parcel.peer].outgoing.push_back({{Frame::Kind::Request, communicator, tag, 0}});
    write(parcel.peer);
  }
  return shared;
}

void Switchboard::release_sends(int peer, const Label& label) {
  Link& link = links_[peer];
  auto& [sends, requests] = link.backlogs[label];
  for (; !sends.empty(); sends.pop_front()) {
    const bool waits = waits_for_request(*sends.front());
    if (waits && requests == 0) break;
    if (waits) --requests;
    link.outgoing.push_back({{waits ? Frame::Kind::Requested : Frame::Kind::Short, label.first,
                              label.second, sends.front()->memory.size()},
                             sends.front()});
  }
  if (sends.empty() && requests == 0) link.backlogs.erase(label);
  write(peer);
}

void Switchboard::write(int peer) {
  Link& link = links_[peer];
  for (; !link.outgoing.empty(); link.outgoing.pop_front()) {
    auto& [frame, parcel, written] = link.outgoing.front();
    const size_t of_frame = std::min(written, sizeof(Frame));
    const std::span<std::byte> body = parcel ? parcel->memory : std::span<std::byte>();
    // If the connection has ended, `read` finds that out, after what the peer still sent.
    written += link.socket
                   .write(std::as_bytes(std::span(&frame, 1)).subspan(of_frame),
                          body.subspan(written - of_frame))
                   .value_or(0);
    if (written < sizeof(Frame) + body.size()) return;
    if (parcel) parcel->is_done = true;
  }
}

void Switchboard::read(int peer) {
  // Enough for several short frames, and little of a long one, whose start has to be copied.
  constexpr size_t kLeastRead = 4096;
  Link& link = links_[peer];
  if (link.filling) {
    const std::optional<size_t> count = link.socket.read(link.room);
    if (!count) return part_from(peer, fate_after(errno));
    link.room = link.room.subspan(*count);
    if (link.room.empty()) std::exchange(link.filling, nullptr)->is_done = true;
    return;
  }
  size_t wanted = kLeastRead;
  if (link.received >= sizeof(Frame)) {
    Frame frame{};
    std::memcpy(&frame, link.inbox.data(), sizeof(Frame));
    wanted += frame.bytes;  // `take_frame` has checked it
  }
  if (link.inbox.size() < wanted) link.inbox.resize(wanted);
  const auto count = link.socket.read({&link.inbox[link.received], wanted - link.received});
  if (!count) return part_from(peer, fate_after(errno));
  std::span<const std::byte> rest(link.inbox.data(), link.received + *count);
  while (const size_t used = link.socket ? take_frame(peer, rest) : 0) rest = rest.subspan(used);
  std::memmove(link.inbox.data(), rest.data(), rest.size());
  link.received = rest.size();
}

size_t Switchboard::take_frame(int peer, std::span<const std::byte> bytes) {
  if (bytes.size() < sizeof(Frame)) return 0;
  Link& link = links_[peer];
  Frame frame{};
  std::memcpy(&frame, bytes.data(), sizeof(Frame));
  const Label label(frame.communicator, frame.tag);
  const auto body =
      bytes.subspan(sizeof(Frame), std::min(frame.bytes, bytes.size() - sizeof(Frame)));
  if (frame.kind == Frame::Kind::Requested) {
    const std::shared_ptr<Parcel> parcel = claim_receive(peer, label);
    if (!parcel || parcel->memory.size() != frame.bytes) {
      part_from(peer, kGarbled);
      return 0;
    }
    std::ranges::copy(body, parcel->memory.begin());
    link.room = parcel->memory.subspan(body.size());
    parcel->is_done = link.room.empty();
    if (!parcel->is_done) link.filling = parcel;
  } else if (frame.kind > Frame::Kind::Farewell || frame.bytes > kMostShortBytes) {
    part_from(peer, kGarbled);
  } else if (body.size() < frame.bytes) {
    return 0;
  } else if (frame.kind == Frame::Kind::Short) {
    deliver(peer, label, body);
  } else if (frame.kind == Frame::Kind::Request) {
    ++link.backlogs[label].requests;
    release_sends(peer, label);
  } else {
    part_from(peer, {reinterpret_cast<const char*>(body.data()), body.size()});
  }
  return sizeof(Frame) + body.size();
}

std::shared_ptr<Switchboard::Parcel> Switchboard::claim_receive(int peer, const Label& label) {
  const auto fits = [&](const std::shared_ptr<Parcel>& parcel) {
    return parcel->peer == peer || parcel->peer == Step::kAnyRank;
  };
  return take_first(receives_, label, fits).value_or(nullptr);
}

void Switchboard::deliver(int peer, const Label& label, std::span<const std::byte> bytes) {
  if (const std::shared_ptr<Parcel> parcel = claim_receive(peer, label)) {
    return fill(peer, *parcel, bytes);
  }
  early_[label].push_back({peer, {bytes.begin(), bytes.end()}});
}

void Switchboard::fill(int peer, Parcel& parcel, std::span<const std::byte> bytes) {
  if (bytes.size() != parcel.memory.size()) return part_from(peer, kGarbled);
  std::ranges::copy(bytes, parcel.memory.begin());
  parcel.is_done = true;
}

void Switchboard::part_from(int peer, const std::string& fate) {
  Link& link = links_[peer];
  link.socket = Socket();
  link.outgoing.clear();
  link.backlogs.clear();
  link.filling.reset();
  departures_.emplace(peer, fate);
}

const std::vector<pollfd>& Switchboard::events() {
  for (size_t peer = 0; peer < links_.size(); ++peer) {
    const Link& link = links_[peer];
    const int16_t kinds = link.outgoing.empty() ? POLLIN : POLLIN | POLLOUT;
    events_[peer] = {link.socket.descriptor(), kinds, 0};
  }
  return events_;
}

bool Switchboard::poll(int milliseconds) {
  events();
  if (::poll(events_.data(), events_.size(), milliseconds) <= 0) return false;
  for (int peer = 0; peer < std::ssize(links_); ++peer) {
    if ((events_[peer].revents & ~POLLOUT) != 0) read(peer);
    if ((events_[peer].revents & POLLOUT) != 0) write(peer);
  }
  return true;
}

void Switchboard::close(std::string farewell) {
  using Clock = std::chrono::steady_clock;
  constexpr std::chrono::seconds kMostWait(5);
  constexpr int kPauseMilliseconds = 20;
  const auto words = std::make_shared<Parcel>(
      Parcel{Step::kAnyRank, {}, std::as_writable_bytes(std::span(farewell))});
  for (Link& link : links_) {
    link.backlogs.clear();
    if (link.socket)
      link.outgoing.push_back({{Frame::Kind::Farewell, 0, 0, farewell.size()}, words});
  }
  // Each peer closes when it has read that. Closing first could discard what it has not got yet.
  const auto is_open = [](const Link& link) { return static_cast<bool>(link.socket); };
  const Clock::time_point end = Clock::now() + kMostWait;
  while (std::ranges::any_of(links_, is_open) && Clock::now() < end) poll(kPauseMilliseconds);
  for (int peer = 0; peer < std::ssize(links_); ++peer) part_from(peer, "is no longer connected");
  receives_.clear();
  early_.clear();
}

}  // namespace plait::distributed
