#include <gtest/gtest.h>

#include <vector>

#include "plait/plait.h"

namespace plait {
namespace {

using Floats = std::vector<float>;
using Integers = std::vector<int64_t>;

TEST(Statistics, SortsAndScans) {
  const Tensor x = tensor({3.F, 1.F, 3.F, 2.F});
  EXPECT_EQ(argsort(x, 0, /*descending=*/true).to_vector<int64_t>(), (Integers{0, 2, 3, 1}));
  EXPECT_EQ(topk(x, 3).values.to_vector<float>(), (Floats{3, 3, 2}));
  EXPECT_EQ(quantile(x, 0.5).item<float>(), 2.5);
  EXPECT_EQ(cumsum(x, 0).to_vector<float>(), (Floats{3, 4, 7, 9}));
}

TEST(Statistics, Einsum) {
  const Tensor x = arange(4.0).view({2, 2});
  EXPECT_EQ(einsum("ij,jk->ki", {x, x}).to_vector<float>(), (Floats{2, 6, 3, 11}));
  EXPECT_THROW(einsum("ijk", {x}), Error);
}

TEST(Statistics, ClipsGradients) {
  const std::vector<Tensor> params = {zeros(1).requires_grad_(), zeros(1).requires_grad_()};
  (3 * params[0] + 4 * params[1]).backward();
  EXPECT_EQ(nn::clip_grad_norm_(params, 1).item<float>(), 5);
  EXPECT_NEAR(params[1].grad().item<float>(), 0.8, 1e-6);
  nn::clip_grad_value_(params, 0.5);
  EXPECT_EQ(params[1].grad().item<float>(), 0.5);
}

template <typename Optimizer>
class Adaptive : public testing::Test {};
using Optimizers = testing::Types<optim::RMSprop, optim::Adagrad, optim::Adadelta, optim::Adamax,
                                  optim::NAdam, optim::RAdam>;
TYPED_TEST_SUITE(Adaptive, Optimizers);

void descend(optim::Optimizer& optimizer, const Tensor& param) {
  for (int step = 0; step < 4; ++step) {
    optimizer.zero_grad();
    square(param).sum().backward();
    optimizer.step();
  }
}

TYPED_TEST(Adaptive, DescendsAndResumes) {
  const Tensor param = ones(3).requires_grad_();
  TypeParam optimizer({param}, {.lr = 0.02});
  descend(optimizer, param);
  EXPECT_LT(param.amax().item<float>(), 1);

  const Tensor twin = param.detach().clone().requires_grad_();
  TypeParam resumed({twin});
  resumed.load_state_dict(optimizer.state_dict());
  descend(optimizer, param);
  descend(resumed, twin);
  EXPECT_TRUE(equal(param, twin));
}

}  // namespace
}  // namespace plait
