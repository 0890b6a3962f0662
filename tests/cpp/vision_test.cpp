// Resampling, shuffles, padding modes and their layers.

#include <gtest/gtest.h>

#include <vector>

#include "core/tensor_impl.h"
#include "plait/plait.h"

namespace plait {
namespace {

using Values = std::vector<float>;

Tensor counting(const Dims& shape) {
  return arange(shape.product(), {.dtype = DType::Float32}).view(shape);
}

TEST(Vision, UpsamplesAndSendsGradientsBack) {
  const Tensor input = tensor({0.F, 4.F}).view({1, 1, 2}).detach().requires_grad_();
  nn::Upsample upsample({.scale_factor = {2}, .mode = InterpolationMode::Linear});
  const Tensor output = upsample(input);
  EXPECT_EQ(output.to_vector<float>(), Values({0, 1, 3, 4}));
  output.backward(counting({1, 1, 4}));
  EXPECT_EQ(input.grad().to_vector<float>(), Values({1.25, 4.75}));
  EXPECT_THROW(interpolate(input, {}), ValueError);
}

TEST(Vision, ResamplingKeepsImagesPacked) {
  const Tensor features = conv2d(ones({1, 2, 4, 4}), ones({3, 2, 1, 1}));
  const Tensor resized = interpolate(features, {.size = 7, .mode = InterpolationMode::Bicubic});
  EXPECT_TRUE(features.impl().storage->is_packed());
  EXPECT_TRUE(resized.impl().storage->is_packed());
}

TEST(Vision, AnAffineGridMirrors) {
  const Tensor image = counting({1, 1, 2, 2});
  const Tensor theta = tensor({-1.F, 0.F, 0.F, 0.F, 1.F, 0.F}).view({1, 2, 3});
  EXPECT_EQ(grid_sample(image, affine_grid(theta, image.shape())).to_vector<float>(),
            Values({1, 0, 3, 2}));
}

TEST(Vision, Shuffles) {
  const Tensor image = counting({1, 4, 1, 2});
  const Tensor shuffled = nn::PixelShuffle(2)(image);
  EXPECT_EQ(shuffled.to_vector<float>(), Values({0, 2, 1, 3, 4, 6, 5, 7}));
  EXPECT_TRUE(equal(nn::PixelUnshuffle(2)(shuffled), image));
  EXPECT_EQ(nn::ChannelShuffle(2)(image).to_vector<float>(), Values({0, 1, 4, 5, 2, 3, 6, 7}));
}

TEST(Vision, ConvolutionLayersPadInEveryMode) {
  const auto sums = [](PadMode mode) {
    nn::Conv1d conv(1, 1, 3, {.bias = false, .padding_mode = mode, .pad_same = true});
    conv.weight.detach().fill_(1);
    return conv(tensor({1.F, 2.F, 4.F}).view({1, 3})).to_vector<float>();
  };
  EXPECT_EQ(sums(PadMode::Constant), Values({3, 7, 6}));
  EXPECT_EQ(sums(PadMode::Reflect), Values({5, 7, 8}));
  EXPECT_EQ(sums(PadMode::Replicate), Values({4, 7, 10}));
  EXPECT_EQ(sums(PadMode::Circular), Values({7, 7, 7}));
}

TEST(Vision, AGeneratorChainsItsLayers) {
  nn::Sequential generator(nn::Linear(4, 32), nn::Unflatten(1, {8, 2, 2}),
                           nn::ConvTranspose2d(8, 4, 4, {.stride = 2, .padding = 1}),
                           nn::BatchNorm2d(4), nn::LeakyReLU(0.2),
                           nn::Upsample({.scale_factor = {1.5}}), nn::Tanh());
  EXPECT_EQ(generator(counting({3, 4})).shape(), Dims({3, 4, 6, 6}));
}

}  // namespace
}  // namespace plait
