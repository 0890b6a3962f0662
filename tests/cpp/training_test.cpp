#include <gtest/gtest.h>

#include <algorithm>
#include <cstdio>
#include <string>
#include <vector>

#include "plait/plait.h"

namespace plait {
namespace {

struct Net : nn::Layer {
  nn::Sequential& body = register_module(
      "body", nn::Sequential(nn::Conv2d(1, 4, 3, {.padding = 1, .bias = false}), nn::BatchNorm2d(4),
                             nn::ReLU(), nn::MaxPool2d(2), nn::Flatten(), nn::Dropout(0.1)));
  nn::Linear& head = register_module("head", nn::Linear(16, 2));
  Tensor& scratch = register_buffer("scratch", zeros(1), /*persistent=*/false);
  Tensor& scale = register_parameter("scale", ones(2));

  Tensor forward(const Tensor& x) override { return scale * head(body(x)); }
};

std::vector<std::string> keys(const StateDict& state) {
  std::vector<std::string> names;
  for (const auto& entry : state) names.push_back(entry.first);
  return names;
}

TEST(Module, NamesItsStateAsPythonDoes) {
  const std::vector<std::string> expected = {"scale",
                                             "body.0.weight",
                                             "body.1.weight",
                                             "body.1.bias",
                                             "body.1.running_mean",
                                             "body.1.running_var",
                                             "body.1.num_batches_tracked",
                                             "head.weight",
                                             "head.bias"};
  Net net;
  EXPECT_EQ(keys(net.state_dict()), expected);
  EXPECT_EQ(net.buffers().size(), 4);
  EXPECT_THROW(net.register_buffer("head", ones(1)), ValueError);
  EXPECT_THROW(net.body[6], IndexError);
}

TEST(Module, CountsTiedWeightsOnceAndSurvivesMoves) {
  Net net;
  const size_t count = net.parameters().size();
  net.scale = net.head.bias;
  nn::Sequential outer(std::move(net));
  EXPECT_EQ(outer.parameters().size(), count - 1);
  outer.to(DType::Float64);
  EXPECT_EQ(outer(randn({3, 1, 4, 4}).to(DType::Float64)).shape(), Dims({3, 2}));
}

TEST(Module, LoadsAllOrNothing) {
  Net source;
  Net target;
  const Tensor x = randn({8, 1, 4, 4});
  source(x);
  StateDict state = source.state_dict();
  state.back().second = ones(3);
  EXPECT_THROW(target.load_state_dict(state), Error);
  state.back().first = "stray";
  EXPECT_THROW(target.load_state_dict(state), Error);
  EXPECT_FALSE(equal(target.head.weight, source.head.weight));

  const nn::IncompatibleKeys result = target.load_state_dict(state, /*strict=*/false);
  EXPECT_EQ(result.missing_keys, std::vector<std::string>{"head.bias"});
  EXPECT_EQ(result.unexpected_keys, std::vector<std::string>{"stray"});

  target.load_state_dict(source.state_dict());
  source.eval();
  target.eval();
  EXPECT_TRUE(equal(source(x), target(x)));
}

TEST(Layers, InferShapesOnTheMetaDevice) {
  nn::Sequential model(nn::Conv1d(4, 6, 3, {.stride = 2, .groups = 2}), nn::BatchNorm1d(6),
                       nn::GELU(), nn::ConvTranspose1d(6, 2, 2, {.stride = 2}),
                       nn::AvgPool1d(2, {.stride = 1}), nn::Softmax(1));
  model.to(Device("meta"));
  EXPECT_EQ(model(empty({5, 4, 9}, {.device = "meta"})).shape(), Dims({5, 2, 7}));
  EXPECT_THROW(nn::Conv2d(3, 4, 1, {.groups = 2}), ValueError);
  EXPECT_THROW(nn::Conv3d(3, 4, {1, 1}), ValueError);
}

TEST(Layers, BatchNormWithoutMomentumAveragesAllBatches) {
  nn::BatchNorm1d norm(1, {.momentum = std::nullopt});
  for (const float mean : {1.0F, 2.0F, 6.0F}) norm(tensor({mean - 1, mean + 1}).view({2, 1}));
  EXPECT_FLOAT_EQ(norm.running_mean.item<float>(), 3);
  EXPECT_EQ(norm.num_batches_tracked.item<int64_t>(), 3);
}

/// Descends on the sum of squares.
void descend(optim::Optimizer& optimizer, const Tensor& x, int steps) {
  for (int step = 0; step < steps; ++step) {
    optimizer.zero_grad();
    (x * x).sum().backward();
    optimizer.step();
  }
}

TEST(Optimizer, FollowsTheTextbookRules) {
  const TensorOptions leaf = {.dtype = DType::Float64, .requires_grad = true};
  const Tensor x = ones({}, leaf);
  optim::SGD sgd({x}, {.lr = 0.1, .momentum = 0.5});
  descend(sgd, x, 2);
  EXPECT_DOUBLE_EQ(x.item<double>(), 0.8 - 0.1 * (0.5 * 2 + 1.6));

  // Adam's first step has the size of the learning rate.
  const Tensor y = ones({}, leaf);
  optim::AdamW adamw({y}, {.lr = 0.1, .eps = 0, .weight_decay = 0.5});
  descend(adamw, y, 1);
  EXPECT_DOUBLE_EQ(y.item<double>(), 0.95 - 0.1);

  EXPECT_THROW(optim::SGD({x}, {.lr = -1}), ValueError);
  EXPECT_THROW(optim::Adam({x, x}), ValueError);
  EXPECT_THROW(optim::Adam({x * 2}), ValueError);
}

TEST(Optimizer, ResumesFromItsStateDict) {
  const Tensor x = randn(5).requires_grad_();
  optim::Adam first({x}, {.lr = 0.1, .betas = {0.5, 0.6}, .amsgrad = true});
  descend(first, x, 3);

  const Tensor y = x.detach().clone().requires_grad_();
  optim::Adam second({y});
  second.load_state_dict(first.state_dict());
  descend(first, x, 3);
  descend(second, y, 3);
  EXPECT_TRUE(equal(x, y));

  optim::Adam other({ones(4).requires_grad_()});
  EXPECT_THROW(other.load_state_dict(first.state_dict()), ValueError);
  EXPECT_EQ(other.options().lr, optim::AdamOptions().lr);
}

TEST(DataLoader, VisitsEverySampleOnceInANewOrder) {
  const data::DataLoader loader({arange(50), -arange(50)},
                                {.batch_size = 8, .shuffle = true, .generator = Generator(1)});
  const auto pass = [&] {
    std::vector<Tensor> seen;
    for (const std::vector<Tensor>& batch : loader) {
      EXPECT_TRUE(equal(batch[0], -batch[1]));
      seen.push_back(batch[0]);
    }
    return cat(seen).to_vector<int64_t>();
  };
  const std::vector<int64_t> first = pass();
  EXPECT_NE(first, pass());
  EXPECT_TRUE(std::ranges::is_permutation(first, arange(50).to_vector<int64_t>()));
  EXPECT_EQ(loader.size(), 7);
  EXPECT_EQ(data::DataLoader({arange(50)}, {.batch_size = 8, .drop_last = true}).size(), 6);
  EXPECT_THROW(data::DataLoader({arange(2), arange(3)}), ValueError);
}

/// Three passes, or what is left of them. The loop draws from the loader's generator too.
std::vector<Tensor> run_passes(const data::DataLoader& loader, const Generator& generator,
                               int first_pass, std::vector<Checkpoint>* states = nullptr) {
  std::vector<Tensor> batches;
  for (int pass = first_pass; pass < 3; ++pass) {
    for (const std::vector<Tensor>& batch : loader) {
      batches.push_back(batch[0] + 10 * randperm(1 + pass, {}, generator)[0]);
      if (states != nullptr) states->push_back(loader.state_dict());
    }
  }
  return batches;
}

TEST(DataLoader, ResumesAfterAnyBatch) {
  const std::string path = testing::TempDir() + "plait_loader_state.safetensors";
  for (const bool shuffle : {false, true}) {
    const auto make = [&](const Generator& generator) {
      return data::DataLoader({arange(10)},
                              {.batch_size = 4, .shuffle = shuffle, .generator = generator});
    };
    const Generator generator(1);
    std::vector<Checkpoint> states;
    const std::vector<Tensor> unbroken = run_passes(make(generator), generator, 0, &states);
    for (size_t done = 1; done <= states.size(); ++done) {
      save(states[done - 1], path);
      const Generator other(2);
      data::DataLoader loader = make(other);
      loader.load_state_dict(load(path));
      const std::vector<Tensor> rest = run_passes(loader, other, static_cast<int>(done - 1) / 3);
      ASSERT_EQ(done + rest.size(), unbroken.size());
      for (size_t i = 0; i < rest.size(); ++i) {
        // Without `shuffle`, the generator is not the loader's to restore.
        const Tensor& expected = unbroken[done + i];
        EXPECT_TRUE(shuffle ? equal(rest[i], expected)
                            : equal(remainder(rest[i], 10), remainder(expected, 10)));
      }
    }
  }
  std::remove(path.c_str());
}

TEST(DataLoader, ResumesBetweenPassesAndRefusesAnotherLoadersState) {
  const auto make = [](int64_t batch_size, uint64_t seed) {
    return data::DataLoader(
        {arange(10)}, {.batch_size = batch_size, .shuffle = true, .generator = Generator(seed)});
  };
  const data::DataLoader first = make(10, 1);
  for (const std::vector<Tensor>& batch : first) EXPECT_EQ(batch[0].numel(), 10);
  data::DataLoader second = make(10, 2);
  second.load_state_dict(first.state_dict());
  EXPECT_THROW(second.load_state_dict(make(5, 3).state_dict()), ValueError);
  EXPECT_TRUE(equal((*second.begin())[0], (*first.begin())[0]));
}

TEST(Training, ACnnLearnsWhichHalfIsBrighter) {
  manual_seed(0);
  const Tensor images = randn({512, 1, 4, 4});
  const Tensor labels =
      (images.narrow(2, 0, 2).sum({1, 2, 3}) > images.narrow(2, 2, 2).sum({1, 2, 3}))
          .to(DType::Int64);
  const data::DataLoader loader({images, labels}, {.batch_size = 32, .shuffle = true});
  Net net;
  optim::AdamW optimizer(net.parameters(), {.lr = 0.02});
  for (int epoch = 0; epoch < 10; ++epoch) {
    for (const std::vector<Tensor>& batch : loader) {
      optimizer.zero_grad();
      cross_entropy(net(batch[0]), batch[1]).backward();
      optimizer.step();
    }
  }
  net.eval();
  EXPECT_GT((net(images).argmax(1) == labels).to(DType::Float32).mean().item<double>(), 0.85);
}

}  // namespace
}  // namespace plait
