#include <gtest/gtest.h>

#include <vector>

#include "plait/plait.h"

namespace plait {
namespace {

Tensor part_of(Tensor whole, const Dims& start, const Dims& shape) {
  for (int64_t d = 0; d < whole.dim(); ++d) whole = whole.narrow(d, start[d], shape[d]);
  return whole;
}

TEST(Tiled, GivesTheWholeResultInEachRun) {
  manual_seed(0);
  nn::Sequential model(nn::Conv2d(1, 4, 3), nn::BatchNorm2d(4), nn::ReLU(), nn::Conv2d(4, 2, 3));
  const Tiled tiled([&](const std::vector<Tensor>& x) { return std::vector{model(x[0])}; },
                    {empty({1, 1, 80, 70}, {.device = "meta"})}, {.memory = 40'000});
  EXPECT_EQ(tiled.pass_count(), 2);
  EXPECT_LE(tiled.planned_bytes(), 40'000);
  for (int run = 0; run < 2; ++run) {
    const Tensor image = randn({1, 1, 80, 70}) + run;
    const Tensor result = zeros(tiled.outputs()[0].shape());
    int64_t tiles = 0;
    tiled.run({[&](size_t /*input*/, const Dims& start, const Tensor& part) {
                 part.copy_(part_of(image, start, part.shape()));
               },
               [&](size_t /*output*/, const Dims& start, const Tensor& part) {
                 part_of(result, start, part.shape()).add_(part);
               },
               [&] { ++tiles; }});
    EXPECT_GT(tiles, 8);
    EXPECT_EQ(tiles, tiled.tile_count());
    EXPECT_LT(abs(result - model(image)).amax().item<double>(), 1e-5);
    const NoGrad no_grad;
    model.parameters().back().add_(1);
  }
}

}  // namespace
}  // namespace plait
