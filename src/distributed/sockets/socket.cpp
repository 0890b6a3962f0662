#include "distributed/sockets/socket.h"

#include <netdb.h>
#include <netinet/tcp.h>
#include <pthread.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstring>
#include <mutex>
#include <set>

#include "core/check.h"

namespace plait::distributed {
namespace {

constexpr int kFlags = SOCK_NONBLOCK | SOCK_CLOEXEC;

struct OpenSockets {
  std::mutex mutex;
  std::set<int> descriptors;
};

OpenSockets& open_sockets() {
  static OpenSockets& all = *[] {
    pthread_atfork([] { open_sockets().mutex.lock(); }, [] { open_sockets().mutex.unlock(); },
                   [] {
                     for (const int descriptor : open_sockets().descriptors) close(descriptor);
                     open_sockets().descriptors.clear();
                     open_sockets().mutex.unlock();
                   });
    return new OpenSockets;
  }();
  return all;
}

void set_option(int descriptor, int level, int option, int value) {
  setsockopt(descriptor, level, option, &value, sizeof(value));
}

std::optional<size_t> outcome(ssize_t moved) {
  if (moved >= 0) return moved;
  if (errno == EAGAIN || errno == EINTR) return 0;
  return std::nullopt;
}

}  // namespace

std::vector<Address> Address::resolve(const std::string& host, int port) {
  addrinfo wanted{};
  wanted.ai_socktype = SOCK_STREAM;
  addrinfo* found = nullptr;
  if (getaddrinfo(host.c_str(), nullptr, &wanted, &found) != 0) return {};
  std::vector<Address> all;
  for (const addrinfo* entry = found; entry != nullptr; entry = entry->ai_next) {
    Address address;
    std::memcpy(&address.bytes, entry->ai_addr,
                std::min<size_t>(entry->ai_addrlen, sizeof(address.bytes)));
    if (address.host() == "0.0.0.0") address = resolve("127.0.0.1", port).at(0);
    if (address.host() == "::") address.bytes.sin6_addr = in6addr_loopback;
    address.set_port(port);
    all.push_back(address);
  }
  freeaddrinfo(found);
  std::stable_partition(all.begin(), all.end(),
                        [](const Address& a) { return a.get()->sa_family == AF_INET; });
  return all;
}

std::string Address::host() const {
  std::array<char, NI_MAXHOST> text{};
  getnameinfo(get(), sizeof(bytes), text.data(), text.size(), nullptr, 0, NI_NUMERICHOST);
  return text.data();
}

std::string Address::str() const {
  return bytes.sin6_family == AF_INET6 ? fmt::format("[{}]:{}", host(), port())
                                       : fmt::format("{}:{}", host(), port());
}

bool Address::is_loopback() const { return host().starts_with("127.") || host() == "::1"; }

Socket Socket::made_by(const auto& open) {
  const std::lock_guard lock(open_sockets().mutex);
  Socket made;
  made.descriptor_ = open();
  if (made) open_sockets().descriptors.insert(made.descriptor_);
  return made;
}

Socket::~Socket() {
  if (!*this) return;
  const int reason = errno;
  const std::lock_guard lock(open_sockets().mutex);
  if (open_sockets().descriptors.erase(descriptor_) > 0) close(descriptor_);
  errno = reason;
}

Socket Socket::listening_at(const Address& address) {
  Socket made = made_by([&] { return socket(address.get()->sa_family, SOCK_STREAM | kFlags, 0); });
  if (!made) return made;
  // The connections of the last job hold the port for a minute.
  set_option(made.descriptor_, SOL_SOCKET, SO_REUSEADDR, 1);
  const bool listens = bind(made.descriptor_, address.get(), sizeof(address.bytes)) == 0 &&
                       listen(made.descriptor_, SOMAXCONN) == 0;
  return listens ? std::move(made) : Socket();
}

Socket Socket::connecting_to(const Address& address) {
  Socket made = made_by([&] { return socket(address.get()->sa_family, SOCK_STREAM | kFlags, 0); });
  if (!made) return made;
  // Its own port may happen to be the one that rank 0 is about to listen on.
  set_option(made.descriptor_, SOL_SOCKET, SO_REUSEADDR, 1);
  made.tune_for(address);
  const bool has_begun =
      connect(made.descriptor_, address.get(), sizeof(address.bytes)) == 0 || errno == EINPROGRESS;
  return has_begun ? std::move(made) : Socket();
}

Socket Socket::accept() const {
  Address peer;
  socklen_t length = sizeof(peer.bytes);
  Socket made = made_by([&] {
    return accept4(descriptor_, reinterpret_cast<sockaddr*>(&peer.bytes), &length, kFlags);
  });
  if (made) made.tune_for(peer);
  return made;
}

void Socket::tune_for(const Address& peer) const {
  constexpr int kProbeSeconds = 2;
  constexpr int kMostSilentMilliseconds = 15'000;
  set_option(descriptor_, IPPROTO_TCP, TCP_NODELAY, 1);
  if (peer.is_loopback()) return;
  // A host that has lost its power or its network closes nothing.
  set_option(descriptor_, SOL_SOCKET, SO_KEEPALIVE, 1);
  set_option(descriptor_, IPPROTO_TCP, TCP_KEEPIDLE, kProbeSeconds);
  set_option(descriptor_, IPPROTO_TCP, TCP_KEEPINTVL, kProbeSeconds);
  set_option(descriptor_, IPPROTO_TCP, TCP_USER_TIMEOUT, kMostSilentMilliseconds);
}

Address Socket::own_address() const {
  Address address;
  socklen_t length = sizeof(address.bytes);
  getsockname(descriptor_, reinterpret_cast<sockaddr*>(&address.bytes), &length);
  return address;
}

int Socket::failure() const {
  int error = 0;
  socklen_t length = sizeof(error);
  getsockopt(descriptor_, SOL_SOCKET, SO_ERROR, &error, &length);
  return error;
}

std::optional<size_t> Socket::read(std::span<std::byte> room) const {
  const ssize_t moved = recv(descriptor_, room.data(), room.size(), 0);
  if (moved != 0) return outcome(moved);
  errno = 0;
  return std::nullopt;
}

std::optional<size_t> Socket::write(std::span<const std::byte> first,
                                    std::span<const std::byte> second) const {
  std::array<iovec, 2> parts = {{{const_cast<std::byte*>(first.data()), first.size()},
                                 {const_cast<std::byte*>(second.data()), second.size()}}};
  msghdr message{};
  message.msg_iov = parts.data();
  message.msg_iovlen = parts.size();
  return outcome(sendmsg(descriptor_, &message, MSG_NOSIGNAL));
}

}  // namespace plait::distributed
