// What threads share. `./dev sanitize thread` runs these under ThreadSanitizer.

#include <gtest/gtest.h>

#include <algorithm>
#include <atomic>
#include <mutex>
#include <random>
#include <thread>
#include <vector>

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

}  // namespace
}  // namespace plait
