#include "distributed/sockets/switchboard.h"

#include <gtest/gtest.h>

#include <array>
#include <utility>
#include <vector>

namespace plait::distributed {
namespace {

/// A frame's kind, communicator, tag and length, and then what it carries.
using Words = std::array<uint64_t, 6>;

TEST(Switchboard, DropsAPeerWhoseFramesDoNotFit) {
  constexpr uint64_t kShort = 0;
  constexpr uint64_t kRequested = 2;
  for (const Words& words :
       {Words{kShort, 1, 1, UINT64_MAX}, Words{kShort, 1, 1, 16},
        Words{kRequested, 1, 1, UINT64_MAX}, Words{kRequested, 1, 2, 8}, Words{99, 1, 1, 8}}) {
    const Socket listener = Socket::listening_at(Address::resolve("127.0.0.1", 0).at(0));
    const Socket peer = Socket::connecting_to(listener.own_address());
    std::vector<Socket> sockets(2);
    while (!sockets[1]) sockets[1] = listener.accept();
    Switchboard switchboard(0, std::move(sockets));
    int64_t untouched = 7;
    const auto parcel =
        switchboard.receive({1, {1, 1}, std::as_writable_bytes(std::span(&untouched, 1))});

    ASSERT_EQ(peer.write(std::as_bytes(std::span(words))), sizeof(words));
    ASSERT_TRUE(switchboard.poll(60'000));
    EXPECT_EQ(switchboard.departures().at(1), "has sent something that is not plait's protocol");
    EXPECT_FALSE(parcel->is_done);
    EXPECT_EQ(untouched, 7);
  }
}

}  // namespace
}  // namespace plait::distributed
