#include <gtest/gtest.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <string>
#include <thread>
#include <vector>

#include "plait/plait.h"

namespace plait {
namespace {

int64_t graph_runs(const std::vector<profiler::Event>& events) {
  return std::ranges::count(events, "graph", &profiler::Event::category);
}

nn::Sequential small_net() {
  return nn::Sequential(nn::Conv2d(1, 4, 3, {.bias = false}), nn::BatchNorm2d(4), nn::ReLU(),
                        nn::Flatten(), nn::Dropout(0.25), nn::Linear(16, 3));
}

/// The losses of some steps, and then the model's state.
std::vector<Tensor> train(bool compiles) {
  manual_seed(0);
  nn::Sequential model = small_net();
  optim::Adam optimizer(model.parameters(), {.lr = 0.01});
  const auto step = [&](const Tensor& x, const Tensor& y) {
    optimizer.zero_grad();
    Tensor loss = cross_entropy(model(x), y);
    loss.backward();
    optimizer.step();
    return loss;
  };
  auto compiled = compile(step, {.fullgraph = true});
  std::vector<Tensor> results;
  for (int i = 0; i < 8; ++i) {
    if (i == 4) optimizer.options().lr = 0.1;
    if (i == 6) model.eval();
    const Tensor x = randn({5, 1, 4, 4});
    const Tensor y = randint(0, 3, {5});
    results.push_back(compiles ? compiled(x, y) : step(x, y));
  }
  for (const auto& entry : model.state_dict()) results.push_back(entry.second);
  return results;
}

TEST(Compile, TrainsAsEagerModeDoes) {
  const std::vector<Tensor> expected = train(false);
  profiler::start();
  const std::vector<Tensor> actual = train(true);
  EXPECT_GE(graph_runs(profiler::stop()), 5);
  for (size_t i = 0; i < expected.size(); ++i) {
    EXPECT_TRUE(allclose(actual[i], expected[i], 1e-4, 1e-5)) << i;
  }
}

TEST(Compile, TakesAModuleThatIsDifferentiatedOutside) {
  nn::Linear layer(3, 2);
  auto compiled = compile(layer, {.fullgraph = true});
  for (int i = 0; i < 3; ++i) {
    const Tensor x = randn({4, 3});
    layer.zero_grad();
    sum(compiled(x)).backward();
    EXPECT_TRUE(allclose(layer.parameters()[0].grad(), sum(x, 0).expand({2, 3}), 1e-5, 1e-6));
  }
}

TEST(Compile, TakesAndReturnsVectorsOrNothing) {
  const Tensor total = zeros(2);
  auto add = compile([&](const Tensor& x) { total.add_(x); });
  auto swap = compile([](const std::vector<Tensor>& x) { return std::vector{x[1] * 2, x[0] + 1}; });
  for (int i = 0; i < 3; ++i) {
    add(ones(2));
    const std::vector<Tensor> swapped = swap({total, full({2}, i)});
    EXPECT_TRUE(equal(swapped[0], full({2}, 2 * i)));
    EXPECT_TRUE(equal(swapped[1], ones(2) * (i + 2)));
  }
}

TEST(Compile, GoesOnOrThrowsIfAValueIsRead) {
  const auto branch = [](const Tensor& x) { return sum(x).item<float>() > 0 ? x * 2 : x * 3; };
  auto compiled = compile(branch);
  EXPECT_EQ(compiled(ones(1)).item<float>(), 2);
  EXPECT_EQ(compiled(-ones(1)).item<float>(), -3);
  EXPECT_THROW(compile(branch, {.fullgraph = true})(ones(1)), Error);
}

TEST(Compile, ReadsVariablesAndBorrowedMemoryInEachCall) {
  std::vector<float> data(1000);
  float factor = 0;
  auto scaled = compile(
      [&] { return sum(ones(1000) * factor * from_blob(data.data(), {1000}, DType::Float32)); });
  for (int i = 1; i < 5; ++i) {
    std::ranges::fill(data, static_cast<float>(i));
    factor += 1;
    EXPECT_EQ(scaled().item<float>(), 1000 * i * i);
  }
}

TEST(Lazy, RunsOneGraphUntilASyncAndOneAtItsEnd) {
  const Tensor x = ones(1000);
  Tensor y;
  profiler::start();
  {
    const Lazy lazy;
    y = (x * 2 + 1).sync() * 3 + 1;
  }
  EXPECT_EQ(graph_runs(profiler::stop()), 2);
  EXPECT_TRUE(equal(y, x * 10));
}

TEST(Lazy, ThrowsAtItsEndWhatAKernelThrew) {
  const auto look_up = [] {
    const Lazy lazy;
    index_select(ones(1000), 0, arange(1000) + 1);
  };
  EXPECT_THROW(look_up(), IndexError);
}

TEST(Graph, TakesOtherSizesAlongDynamicDimensions) {
  const auto function = [](const std::vector<Tensor>& x) {
    return std::vector{mean(max_pool1d(x[0], 2), 0)};
  };
  const Graph graph = trace(function, {empty({2, 3, 8})},
                            {.dynamic = {{.dim = 0, .name = "batch"}, {.dim = 2, .name = "time"}}});
  for (const Tensor& x : {randn({1, 3, 2}), randn({7, 3, 91})}) {
    EXPECT_TRUE(allclose(graph({x})[0], function({x})[0], 1e-5, 1e-6));
  }
  EXPECT_THROW(graph({randn({2, 4, 8})}), Error);
}

TEST(Graph, RunsByNameAfterItWasSaved) {
  nn::Sequential model = small_net();
  model.eval();
  const Graph graph = trace(
      [&](const std::vector<Tensor>& x) {
        const Tensor scores = model(x[0]);
        return std::vector{scores, argmax(scores, 1)};
      },
      {empty({2, 1, 4, 4}, {.device = Device("meta")})},
      {.input_names = {"images"}, .output_names = {"scores", "classes"}});
  const std::string path = testing::TempDir() + "plait-graph-" + std::to_string(getpid());
  graph.save(path);
  const Graph loaded = Graph::load(path);
  std::filesystem::remove(path);

  const Tensor x = randn({2, 1, 4, 4});
  EXPECT_TRUE(allclose(loaded({x})[0], model(x), 1e-5, 1e-6));
  EXPECT_TRUE(equal(loaded.run({{"images", x}}, {"classes"}).at(0), argmax(model(x), 1)));
  EXPECT_TRUE(allclose(graph.decompose()({x})[0], model(x), 1e-5, 1e-5));
  EXPECT_EQ(loaded.kernel_count(), graph.kernel_count());
  EXPECT_THROW(loaded({randn({3, 1, 4, 4})}), Error);
}

TEST(Graph, RunsAFileThatPythonSaved) {
  const Graph graph = Graph::load(PLAIT_TEST_FILES "/graph1.safetensors");
  const Tensor x = sin(arange(100.0).view({2, 2, 5, 5}));
  const std::vector<Tensor> results =
      graph.run({{"x", x}, {"index", tensor<int64_t>({0, 0, 1, 3}).view({2, 2})}});
  // As PyTorch computes them for `stored_function` in test_trace.py.
  EXPECT_TRUE(allclose(results.at(0), tensor<float>({1.0977e-2, 8.1347e-5}), 1e-3, 1e-7));
  EXPECT_TRUE(allclose(results.at(1), tensor<float>({0.075525, 0.005184}), 1e-4, 1e-5));
}

TEST(Graph, ServesSeveralThreadsAtOnce) {
  const Tensor weight = randn({64, 64});
  const auto function = [&](const std::vector<Tensor>& x) {
    return std::vector{matmul(tanh(matmul(x[0], weight)), weight)};
  };
  const Graph graph = trace(function, {empty({64, 64})});
  std::vector<std::jthread> threads;
  for (const Tensor& x : {randn({64, 64}), randn({64, 64}), randn({64, 64})}) {
    threads.emplace_back([&, x] {
      const Tensor expected = function({x})[0];
      for (int i = 0; i < 50; ++i) EXPECT_TRUE(equal(graph({x})[0], expected));
    });
  }
}

TEST(Profiler, NestsOpsInSections) {
  const Tensor x = ones({4, 4});
  profiler::start();
  EXPECT_THROW(profiler::start(), Error);
  {
    const profiler::Section section("twice");
    matmul(matmul(x, x), x);
  }
  const std::vector<profiler::Event> events = profiler::stop();
  ASSERT_EQ(events.size(), 3);
  EXPECT_EQ(events[0].name, "twice");
  EXPECT_NEAR(events[0].self_duration, events[0].duration - events[1].duration - events[2].duration,
              1e-3);
  const std::vector<profiler::Average> rows = profiler::averages(events);
  EXPECT_EQ(std::ranges::find(rows, "matmul", &profiler::Average::name)->count, 2);
}

}  // namespace
}  // namespace plait
