#pragma once

#include <netinet/in.h>
#include <sys/socket.h>

#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

namespace plait::distributed {

/// An IPv4 or IPv6 address with a port. It is sent as it lies.
struct Address {
  /// The larger of the two forms.
  sockaddr_in6 bytes{};

  /// IPv4 comes first. "All interfaces" becomes loopback. Empty if the name is unknown.
  static std::vector<Address> resolve(const std::string& host, int port);

  const sockaddr* get() const { return reinterpret_cast<const sockaddr*>(&bytes); }
  std::string host() const;
  int port() const { return ntohs(bytes.sin6_port); }
  void set_port(int port) { bytes.sin6_port = htons(port); }
  std::string str() const;
  bool is_loopback() const;
};

/// A TCP socket that never blocks. A forked child closes its copy at once, since it would keep the
/// connections of a dead rank open.
class Socket {
 public:
  Socket() = default;
  Socket(Socket&& other) noexcept : descriptor_(std::exchange(other.descriptor_, -1)) {}
  Socket& operator=(Socket&& other) noexcept {
    std::swap(descriptor_, other.descriptor_);
    return *this;
  }
  ~Socket();

  /// These three give a closed socket if they fail, and leave the reason in errno.
  static Socket listening_at(const Address& address);
  /// It becomes writable once `failure` tells how that went.
  static Socket connecting_to(const Address& address);
  Socket accept() const;

  explicit operator bool() const { return descriptor_ >= 0; }
  int descriptor() const { return descriptor_; }
  Address own_address() const;
  /// An errno, or 0.
  int failure() const;

  /// These two return how many bytes moved, which may be none. They return nothing once the
  /// connection has ended, with errno 0 if the other side closed it.
  std::optional<size_t> read(std::span<std::byte> room) const;
  std::optional<size_t> write(std::span<const std::byte> first,
                              std::span<const std::byte> second = {}) const;

 private:
  static Socket made_by(const auto& open);
  void tune_for(const Address& peer) const;

  int descriptor_ = -1;
};

}  // namespace plait::distributed
