// What threads share. `./dev sanitize thread` runs these under ThreadSanitizer.

#include <gtest/gtest.h>
#include <omp.h>

#include <algorithm>
#include <atomic>
#include <mutex>
#include <random>
#include <stdexcept>
#include <thread>
#include <vector>

#include "backends/cpu/runtime/team.h"
#include "plait/plait.h"

namespace plait {
namespace {

void on_four_threads(const std::function<void(int)>& work) {
  std::vector<std::jthread> threads;
  for (int number = 0; number < 4; ++number) threads.emplace_back(work, number);
}

TEST(Threads, FreeEachOthersBlocksWhileTheCacheShrinks) {
  const int64_t before = memory_stats().allocated_bytes;
  std::mutex mutex;
  std::vector<Tensor> shelf(16);
  std::atomic<int> damaged = 0;
  on_four_threads([&](int number) {
    std::minstd_rand random(number + 1);
    for (int step = 0; step < 500; ++step) {
      const auto count = static_cast<int64_t>(1 + random() % 50'000);
      Tensor block = empty({count}, {.dtype = DType::UInt8});
      std::fill_n(block.data_ptr<uint8_t>(), count, count % 251);
      {
        const std::scoped_lock lock(mutex);
        std::swap(block, shelf[random() % shelf.size()]);
      }
      if (step % 100 == number) empty_cache();
      if (!block.defined()) continue;
      const uint8_t* bytes = block.data_ptr<uint8_t>();
      damaged += std::count(bytes, bytes + block.numel(), block.numel() % 251) != block.numel();
    }
  });
  shelf.clear();
  EXPECT_EQ(damaged, 0);
  EXPECT_EQ(memory_stats().allocated_bytes, before);
}

TEST(Threads, ShareAModel) {
  nn::Sequential model(nn::Conv2d(2, 4, 3), nn::ReLU(), nn::Flatten(), nn::Linear(16, 3));
  const Tensor x = randn({2, 2, 4, 4});
  const std::vector<float> expected = model(x).to_vector<float>();
  std::atomic<int> wrong = 0;
  on_four_threads([&](int /*number*/) {
    const NoGrad guard;
    for (int step = 0; step < 50; ++step) wrong += model(x).to_vector<float>() != expected;
  });
  EXPECT_EQ(wrong, 0);
}

TEST(Threads, ATeamRunsEachPartOnce) {
  cpu::Team team(5);
  for (int job = 0; job < 2000; ++job) {
    std::vector<int> runs(2 + job % 4);
    team.run(static_cast<int>(runs.size()), [&](int part) { ++runs[part]; });
    ASSERT_EQ(runs, std::vector<int>(runs.size(), 1));
  }
}

TEST(Threads, ATeamsPartsMeetAtBarriers) {
  cpu::Team team(4);
  std::vector<int> rounds(3);
  std::atomic<int> early = 0;
  team.run(3, [&](int part) {
    for (int round = 1; round <= 200; ++round) {
      rounds[part] = round;
      team.barrier();
      early += std::ranges::count(rounds, round) != 3;
      team.barrier();
    }
  });
  EXPECT_EQ(early, 0);
}

TEST(Threads, ATeamPassesAnExceptionOnAndGoesOn) {
  cpu::Team team(3);
  const auto fail_in_last = [](int part) {
    if (part == 2) throw std::out_of_range("last");
  };
  EXPECT_THROW(team.run(3, fail_in_last), std::out_of_range);
  EXPECT_NO_THROW(team.run(2, fail_in_last));
}

TEST(OpenMp, KernelsAreRightWithinTheProgramsOwnRegions) {
  const int count = omp_get_max_threads();
  for (const int outer : {1, 3}) {
    std::atomic<int> wrong = 0;
#pragma omp parallel num_threads(outer)
    {
      const Tensor a = ones({512, 512});
      const Tensor weight = ones({64, 8, 2, 2}).requires_grad_();
      conv2d(ones({8, 8, 17, 17}), weight).sum().backward();
      wrong += !equal(matmul(a, a), a * 512) || !equal(weight.grad(), weight.detach() * 2048);
    }
    EXPECT_EQ(wrong, 0) << outer;
  }
  EXPECT_EQ(omp_get_max_threads(), count);
}

}  // namespace
}  // namespace plait
