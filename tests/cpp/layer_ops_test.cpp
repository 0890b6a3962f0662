// Pooling, batch norm, softmax and the losses.

#include <gtest/gtest.h>

#include <cmath>
#include <functional>
#include <vector>

#include "ops/decomposition.h"
#include "plait/plait.h"

namespace plait {
namespace {

using Function = std::function<Tensor(const Tensor&)>;

/// Distinct values in no particular order.
Tensor scattered(const Dims& shape) {
  return sin(arange(shape.product(), {.dtype = DType::Float64}) * 7.3 + 1).view(shape);
}

/// The result and its gradient by the input.
std::vector<Tensor> differentiate(const Function& function, const Tensor& values) {
  const Tensor input = values.detach().requires_grad_();
  const Tensor output = function(input);
  return {output, autograd::grad({output}, {input}, {scattered(output.shape())})[0]};
}

/// The same with the kernel in the forward pass only. Decompositions are themselves differentiable,
/// so otherwise those of the backward kernels would never run.
std::vector<Tensor> differentiate_decomposed(const Function& function, const Tensor& values) {
  const Tensor input = values.detach().requires_grad_();
  const Tensor output = function(input);
  const PreferDecompositions decomposed;
  return {output, autograd::grad({output}, {input}, {scattered(output.shape())})[0]};
}

void expect_same(const std::vector<Tensor>& a, const std::vector<Tensor>& b) {
  for (size_t i = 0; i < a.size(); ++i) {
    ASSERT_EQ(a[i].shape(), b[i].shape());
    EXPECT_TRUE(allclose(a[i], b[i], 1e-11, 1e-11)) << (i == 0 ? "values" : "gradients");
  }
}

void expect_kernels_match_decompositions(const Dims& shape, const Function& function) {
  const Tensor plain = scattered(shape);
  for (const Tensor& input : {plain, movedim(movedim(plain, 1, -1).contiguous(), -1, 1)}) {
    const std::vector<Tensor> kernels = differentiate(function, input);
    expect_same(kernels, differentiate_decomposed(function, input));
    const PreferDecompositions decomposed;
    expect_same(kernels, differentiate(function, input));
  }
}

TEST(Pooling, PicksMaximaAndTheirPositions) {
  const Tensor input = tensor({1.F, 5.F, 2.F, 2.F, 0.F}).view({1, 1, 5});
  const auto [values, indices] = max_pool1d_with_indices(input, 2, {.ceil_mode = true});
  EXPECT_EQ(values.to_vector<float>(), (std::vector<float>{5, 2, 0}));
  EXPECT_EQ(indices.to_vector<int64_t>(), (std::vector<int64_t>{1, 2, 4}));
  EXPECT_THROW(max_pool1d(input, 6), Error);
}

TEST(Pooling, KernelsMatchDecompositions) {
  const std::vector<Function> poolings = {
      [](const Tensor& x) { return max_pool2d(x, 2); },
      [](const Tensor& x) {
        return max_pool2d(x, {3, 2},
                          {.stride = {2, 1}, .padding = 1, .dilation = 2, .ceil_mode = true});
      },
      [](const Tensor& x) {
        return max_pool3d(x, {4, 8, 9}, {.stride = 1, .padding = 1});
      },
      [](const Tensor& x) {
        return avg_pool2d(x, 3, {.stride = 2, .padding = 1, .ceil_mode = true});
      },
      [](const Tensor& x) { return avg_pool2d(x, 3, {.padding = 1, .count_include_pad = false}); },
      [](const Tensor& x) { return avg_pool3d(x, 2, {.divisor_override = 5}); },
      [](const Tensor& x) {
        return adaptive_avg_pool2d(x, {3, 11});
      },
      [](const Tensor& x) {
        return adaptive_max_pool2d(x, {3, 4});
      },
  };
  for (const Function& pooling : poolings)
    expect_kernels_match_decompositions({2, 21, 8, 9}, pooling);
}

TEST(BatchNorm, UpdatesRunningStatistics) {
  const Tensor mean = zeros(1);
  const Tensor variance = ones(1);
  const Tensor input = tensor({1.F, 5.F}).view({2, 1});
  const Tensor output =
      batch_norm(input, mean, variance, {}, {}, {.training = true, .momentum = 0.5});
  EXPECT_TRUE(allclose(output.flatten(), tensor({-1.F, 1.F})));
  EXPECT_EQ(mean.item<float>(), 1.5F);
  EXPECT_EQ(variance.item<float>(), 4.5F);
}

TEST(BatchNorm, KernelsMatchDecompositions) {
  for (const bool training : {false, true}) {
    expect_kernels_match_decompositions({3, 5, 17, 19}, [&](const Tensor& x) {
      // Parameters that depend on the input bring their gradients into the comparison.
      const Tensor corner = x[0].select(1, 0);
      return batch_norm(x, scattered(5), scattered(5) + 2, corner.select(1, 0), corner.select(1, 1),
                        {.training = training});
    });
  }
}

TEST(Softmax, KernelsMatchDecompositions) {
  for (const int64_t dim : {0, 1, 2}) {
    expect_kernels_match_decompositions({3, 37, 18},
                                        [&](const Tensor& x) { return softmax(x, dim); });
    expect_kernels_match_decompositions({3, 37, 18},
                                        [&](const Tensor& x) { return log_softmax(x, dim); });
  }
}

TEST(Loss, CrossEntropyOfEqualScores) {
  EXPECT_NEAR(cross_entropy(zeros({2, 4}), tensor<int64_t>({0, 3})).item<double>(), std::log(4),
              1e-6);
  EXPECT_THROW(cross_entropy(zeros({2, 4}), tensor<int64_t>({0, 4})), IndexError);
}

TEST(Loss, KernelsMatchDecompositions) {
  const Tensor target = tensor<int64_t>({0, 3, -100, 1, 2, 2}).view({2, 3});
  for (const Reduction reduction : {Reduction::None, Reduction::Mean, Reduction::Sum}) {
    for (const Tensor& weight : {Tensor(), scattered(4) + 2}) {
      expect_kernels_match_decompositions({2, 4, 3}, [&](const Tensor& x) {
        return nll_loss(x, target, {.weight = weight, .reduction = reduction});
      });
    }
  }
}

}  // namespace
}  // namespace plait
