#include <gtest/gtest.h>

#include "plait/plait.h"

namespace plait {
namespace {

using func::Tensors;

const TensorOptions kDoubles{.dtype = DType::Float64};

TEST(Transforms, GiveEachSampleItsGradient) {
  const Tensor weight = randn({3}, kDoubles);
  const Tensor samples = randn({5, 3}, kDoubles);
  const auto loss = [](const Tensors& in) { return sin((in[0] * in[1]).sum()); };
  const Tensor grads =
      func::vmap(func::grad(loss), {.in_dims = {std::nullopt, 0}})({weight, samples})[0];
  EXPECT_TRUE(allclose(grads, cos(matmul(samples, weight)).unsqueeze(1) * samples));
  EXPECT_FALSE(grads.requires_grad());
}

TEST(Transforms, FindTheHessianOfAQuadraticForm) {
  const Tensor matrix = randn({4, 4}, kDoubles);
  const auto form = [&](const Tensors& in) { return (in[0] * matmul(matrix, in[0])).sum(); };
  EXPECT_TRUE(allclose(func::hessian(form)({randn({4}, kDoubles)})[0], matrix + matrix.t()));
}

TEST(Transforms, AgreeInBothModes) {
  const Tensor x = randn({2, 3}, kDoubles);
  const Tensor direction = randn({2, 3}, kDoubles);
  const auto function = [](const Tensors& in) { return softmax(in[0], 1); };
  const Tensor jacobian = func::jacrev(function)({x})[0];
  EXPECT_TRUE(allclose(func::jacfwd(function)({x})[0], jacobian));

  const func::DualLevel level;
  const Tensor tangent = level.tangent(function({level.make_dual(x, direction)}));
  EXPECT_TRUE(allclose(tangent, (jacobian * direction).sum({2, 3})));
}

TEST(Transforms, MapAModuleOverStackedWeights) {
  std::vector<nn::Linear> models;
  for (int i = 0; i < 3; ++i) models.emplace_back(4, 2);
  const Tensor x = randn({5, 4});
  const StateDict stacked = func::stack_module_state(models).parameters;
  const auto one = [&](const Tensors& in) {
    return func::functional_call(models[0], {{"weight", in[0]}, {"bias", in[1]}}, x);
  };
  const Tensor all = func::vmap(one)({stacked[0].second, stacked[1].second})[0];
  for (int i = 0; i < 3; ++i) EXPECT_TRUE(allclose(all[i], models[i].forward(x), 1e-5, 1e-6));
}

}  // namespace
}  // namespace plait
