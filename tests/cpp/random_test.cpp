#include <gtest/gtest.h>

#include <array>
#include <set>
#include <thread>
#include <vector>

#include "backends/cpu/kernels/random/philox.h"
#include "plait/plait.h"

namespace plait {
namespace {

using Block = std::array<uint64_t, 2>;

Block philox_block(RandomStream stream, uint64_t number) {
  std::array<uint64_t, 2 * kPhiloxBatch> words{};
  philox_blocks(stream, number, 1, words.data());
  return {words[0], words[1]};
}

// The known-answer vectors of Random123, with each pair of words joined little-endian.
TEST(Random, PhiloxGivesThePublishedAnswers) {
  EXPECT_EQ(philox_block({0, 0}, 0), (Block{0xe169c58d'6627e8d5, 0x9b00dbd8'bc57ac4c}));
  EXPECT_EQ(philox_block({UINT64_MAX, UINT64_MAX}, UINT64_MAX),
            (Block{0x41c83b0e'408f276d, 0x6d5451fd'a20bc7c6}));
  EXPECT_EQ(philox_block({0x299f31d0'a4093822, 0x03707344'13198a2e}, 0x85a308d3'243f6a88),
            (Block{0x94fdcceb'd16cfe09, 0x24126ea1'5001e420}));
}

TEST(Random, CopiesOfAGeneratorShareOneSequence) {
  const std::vector<Generator> copies(2, Generator(7));
  const Generator alone(7);
  for (const Generator& copy : copies) {
    EXPECT_TRUE(equal(randn({5}, {}, copy), randn({5}, {}, alone)));
  }
}

TEST(Random, ThreadsNeverDrawTheSameNumbers) {
  constexpr size_t kDraws = 500;
  const Generator generator(1);
  std::array<std::vector<int64_t>, 4> drawn;
  {
    std::vector<std::jthread> threads;
    for (std::vector<int64_t>& values : drawn) {
      threads.emplace_back([&] {
        while (values.size() < kDraws) {
          values.push_back(randint(0, INT64_MAX, {}, {}, generator).item<int64_t>());
        }
      });
    }
  }
  std::set<int64_t> distinct;
  for (const std::vector<int64_t>& values : drawn) distinct.insert(values.begin(), values.end());
  EXPECT_EQ(distinct.size(), drawn.size() * kDraws);
}

}  // namespace
}  // namespace plait
