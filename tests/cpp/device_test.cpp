#include <gtest/gtest.h>

#include "plait/plait.h"

namespace plait {
namespace {

TEST(Devices, APlugInTrainsAsTheCpuDoes) {
  const auto weight_after_training = [](Device device) {
    manual_seed(0);
    nn::Linear model(4, 3);
    model.to(device);
    optim::AdamW optimizer(model.parameters(), {.lr = 0.1});
    const Tensor inputs = randn({8, 4}).to(device);
    for (int step = 0; step < 3; ++step) {
      optimizer.zero_grad();
      model(inputs).tanh().square().mean().backward();
      optimizer.step();
    }
    return model.parameters()[0].detach();
  };
  const Device toy(load_device(PLAIT_TOY_DEVICE), 0);
  reset_cpu_fallbacks();
  const Tensor weight = weight_after_training(toy);
  synchronize(toy);
  EXPECT_EQ(weight.device(), toy);
  EXPECT_TRUE(cpu_fallbacks().empty());
  EXPECT_TRUE(allclose(weight.to(Device()), weight_after_training(Device()), 1e-4, 1e-5));
}

TEST(Devices, RunningOutOfMemoryLeavesTheDeviceUsable) {
  const Device toy(load_device(PLAIT_TOY_DEVICE), 1);
  const Tensor one = ones({1}).to(toy);
  EXPECT_THROW(one.expand({int64_t{1} << 45}).contiguous(), OutOfMemoryError);
  EXPECT_EQ((one + one).item<float>(), 2);
}

}  // namespace
}  // namespace plait
