#include <gtest/gtest.h>

#include <functional>
#include <vector>

#include "ops/decomposition.h"
#include "plait/plait.h"

namespace plait {
namespace {

/// Irregular values that need a gradient.
Tensor wave(const Dims& shape) {
  return sin(arange(shape.product(), {.dtype = DType::Float64})).view(shape).requires_grad_();
}

/// Holds the result of `function` and its gradients against those of the decompositions.
void expect_decompositions_agree(const std::function<Tensor()>& function,
                                 const std::vector<Tensor>& leaves) {
  const auto run = [&] {
    std::vector<Tensor> results{function()};
    square(results[0]).sum().backward();
    for (const Tensor& leaf : leaves) {
      results.push_back(leaf.grad());
      leaf.set_grad({});
    }
    return results;
  };
  const std::vector<Tensor> kernels = run();
  const PreferDecompositions guard;
  const std::vector<Tensor> twins = run();
  for (size_t i = 0; i < kernels.size(); ++i) {
    EXPECT_EQ(kernels[i].shape(), twins[i].shape());
    EXPECT_TRUE(allclose(kernels[i], twins[i], 1e-10, 1e-10)) << "result " << i;
  }
}

TEST(Linalg, LinearAddsItsBias) {
  const Tensor weight = arange(6.0).view({2, 3});
  const Tensor result = linear(ones({1, 3}), weight, tensor({10.0F, 20.0F}));
  EXPECT_EQ(result.to_vector<float>(), (std::vector<float>{13, 32}));
  EXPECT_THROW(matmul(weight, weight), Error);
}

TEST(Linalg, DecompositionAgrees) {
  const Tensor x = wave({2, 3, 4});
  const Tensor weight = wave({5, 4});
  const Tensor bias = wave({5});
  expect_decompositions_agree([&] { return linear(x, weight, bias); }, {x, weight, bias});
}

TEST(Convolution, SamePaddingPutsTheOddZeroLast) {
  const Tensor x = arange(4.0).view({1, 1, 4});
  const Tensor y = conv1d(x, ones({1, 1, 2}), {}, {.pad_same = true});
  EXPECT_EQ(y.to_vector<float>(), (std::vector<float>{1, 3, 5, 3}));
  EXPECT_THROW(conv1d(x, ones({1, 1, 2}), {}, {.padding = 1, .pad_same = true}), Error);
}

TEST(Convolution, DecompositionsAgree) {
  const Tensor x = wave({2, 4, 7, 6});
  const Tensor weight = wave({4, 2, 3, 2});
  const Tensor bias = wave({4});
  const ConvOptions direct{.stride = {2, 1}, .padding = {1, 3}, .dilation = {1, 2}, .groups = 2};
  expect_decompositions_agree([&] { return conv2d(x, weight, bias, direct); }, {x, weight, bias});
  const ConvTransposeOptions transposed{
      .stride = 2, .padding = 1, .output_padding = 1, .groups = 2};
  expect_decompositions_agree([&] { return conv_transpose2d(x, weight, bias, transposed); },
                              {x, weight, bias});
}

}  // namespace
}  // namespace plait
