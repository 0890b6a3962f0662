// These hold for any number of ranks. `./dev test` runs them alone and under mpirun.

#include <gtest/gtest.h>
#include <unistd.h>

#include <string>
#include <vector>

#include "plait/plait.h"

namespace plait::distributed {
namespace {

nn::Sequential seeded_net(uint64_t seed) {
  manual_seed(seed);
  nn::Sequential net(nn::Conv2d(1, 4, 3, {.padding = 1}), nn::ReLU(), nn::MaxPool2d(2),
                     nn::Conv2d(4, 2, 3, {.stride = 2}));
  net.to(DType::Float64);
  return net;
}

void expect_same_gradients(const nn::Module& actual, const nn::Module& expected) {
  for (size_t i = 0; i < expected.parameters().size(); ++i) {
    EXPECT_TRUE(
        allclose(actual.parameters()[i].grad(), expected.parameters()[i].grad(), 1e-9, 1e-12));
  }
}

TEST(Distributed, CombinesAndPassesValues) {
  const int size = world_size();
  const Tensor sum = full({2}, rank() + 1);
  const Work summing = all_reduce(sum);
  const Tensor last = full({}, rank());
  broadcast(last, size - 1).wait();
  summing.wait();
  EXPECT_EQ(sum[1].item<int>(), size * (size + 1) / 2);
  EXPECT_EQ(last.item<int>(), size - 1);
}

TEST(Meeting, NamesTheMissingRanksAndLeavesTheWorldAlone) {
  const int size = world_size();
  try {
    join_job({.world_size = 3, .file = testing::TempDir() + std::to_string(getpid())},
             Seconds(0.05));
    FAIL() << "nobody else came";
  } catch (const Error& error) {
    EXPECT_NE(std::string(error.what()).find("ranks 1-2 of 3 did not come"), std::string::npos);
  }
  EXPECT_EQ(world_size(), size);
}

TEST(Distributed, AveragesGradients) {
  nn::Sequential whole = seeded_net(0);
  const Tensor x = randn({2 * world_size(), 1, 12, 12}, {DType::Float64});
  square(whole(x)).mean().backward();
  nn::Sequential net = seeded_net(rank());
  const DataParallel averaging(net);
  auto step = compile(
      [&](const Tensor& share) {
        net.zero_grad();
        square(net(share)).mean().backward();
      },
      {.fullgraph = true});
  for (int i = 0; i < 3; ++i) {
    step(x.narrow(0, 2 * int64_t{rank()}, 2));
    expect_same_gradients(net, whole);
  }
}

TEST(Distributed, ShardsAnOptimizerOverUnequalInputs) {
  nn::Sequential whole = seeded_net(0);
  const Tensor x = randn({world_size(), 1, 1, 9, 9}, {DType::Float64});
  const auto slow_down = [](optim::Optimizer& optimizer, int step) {
    optimizer.set_group_entry(0, "lr", 0.1 / (1 + step));
  };
  // Rank r takes r + 1 steps.
  optim::Adam plain(whole.parameters());
  for (int step = 0; step < world_size(); ++step) {
    slow_down(plain, step);
    plain.zero_grad();
    for (int r = step; r < world_size(); ++r)
      (square(whole(x[r])).mean() / world_size()).backward();
    plain.step();
  }
  nn::Sequential net = seeded_net(0);
  DataParallel averaging(net);
  ZeroRedundancyOptimizer sharded(optim::Adam(net.parameters()));
  Join join;
  averaging.take_part(join);
  sharded.take_part(join);
  for (int step = 0; step <= rank(); ++step) {
    slow_down(sharded, step);
    sharded.zero_grad();
    square(net(x[rank()])).mean().backward();
    sharded.step();
  }
  join.finish();
  sharded.consolidate_state_dict();
  for (size_t i = 0; i < net.parameters().size(); ++i) {
    EXPECT_TRUE(allclose(net.parameters()[i], whole.parameters()[i], 1e-9, 1e-12));
    const auto mean_in = [&](const optim::Optimizer& optimizer) {
      return optimizer.state_dict()
          .at("state")
          .at(static_cast<int64_t>(i))
          .at("exp_avg")
          .as<Tensor>();
    };
    EXPECT_TRUE(rank() > 0 || allclose(mean_in(sharded), mean_in(plain), 1e-9, 1e-12));
  }
  sharded.step();
  slow_down(sharded, rank());
  if (world_size() > 1) {
    EXPECT_THROW(sharded.step(), Error);
  }
}

TEST(Distributed, SplitsOneSample) {
  nn::Sequential whole = seeded_net(0);
  const Tensor x = randn({1, 1, 17, 13}, {DType::Float64});
  square(whole(x)).mean().backward();
  const Mesh mesh(1, {world_size(), 1});
  nn::Sequential net = seeded_net(rank());
  mesh.replicate(net);
  const Tensor y = net(mesh.split(x));
  EXPECT_EQ(is_split(y), world_size() > 1);
  EXPECT_TRUE(allclose(mesh.gather(y), whole(x), 1e-9, 1e-12));
  square(y).mean().backward();
  expect_same_gradients(net, whole);
}

TEST(Distributed, ChecksAProgramWithoutItsRanks) {
  const auto pass_down = [](int64_t expected_rows) {
    const int64_t size = world_size();
    const Neighbors ring{{-1, -1, -1, -1, (rank() + 1) % size, -1, -1, -1},
                         {0, 1, 0, 0},
                         {(rank() + size - 1) % size, -1, -1, -1, -1, -1, -1, -1},
                         {expected_rows, 0, 0, 0}};
    EXPECT_EQ(neighbor_exchange(ones({1, 1, 4, 4}), ring).size(2), 4 + expected_rows);
  };
  EXPECT_EQ(check_program([&] { pass_down(1); }, 5).at(4).sent_bytes, 16);
  EXPECT_THROW(check_program([&] { pass_down(rank() == 3 ? 2 : 1); }, 5), Error);
}

}  // namespace
}  // namespace plait::distributed
