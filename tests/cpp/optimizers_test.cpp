// The Python tests hold the rules to PyTorch's. These are about the way to them from C++.

#include <gtest/gtest.h>

#include <vector>

#include "plait/plait.h"

namespace plait {
namespace {

Tensor start() { return tensor({-1.2, 1.0}).requires_grad_(); }

Tensor rosenbrock(optim::Optimizer& optimizer, const Tensor& x) {
  optimizer.zero_grad();
  Tensor loss = 100 * square(x[1] - x[0] * x[0]) + square(1 - x[0]);
  loss.backward();
  return loss;
}

TEST(LBFGS, FindsTheMinimumAndResumes) {
  const Tensor x = start();
  optim::LBFGS first({x}, {.max_iter = 10, .line_search_fn = optim::LineSearch::StrongWolfe});
  EXPECT_NEAR(first.step([&] { return rosenbrock(first, x); }).item<double>(), 24.2, 1e-12);
  const Tensor y = x.detach().clone().requires_grad_();
  optim::LBFGS second({y});
  second.load_state_dict(first.state_dict());
  for (int i = 0; i < 6; ++i) {
    first.step([&] { return rosenbrock(first, x); });
    second.step([&] { return rosenbrock(second, y); });
  }
  EXPECT_LT(abs(x - 1).amax().item<double>(), 1e-4);
  EXPECT_EQ(x.to_vector<double>(), y.to_vector<double>());
  EXPECT_THROW(first.step(), TypeError);
}

template <typename Options>
void expect_resumes(const Options& options) {
  const Tensor x = randn({3, 4}).requires_grad_();
  const Tensor before = x.detach().clone();
  optim::BasicOptimizer<Options> first({x}, options);
  x.set_grad(randn({3, 4}));
  first.step();
  EXPECT_GT(abs(x - before).amax().item<double>(), 0);
  const Tensor y = x.detach().clone().requires_grad_();
  optim::BasicOptimizer<Options> second({y});
  second.load_state_dict(first.state_dict());
  y.set_grad(x.grad());
  first.step();
  second.step();
  EXPECT_EQ(x.to_vector<float>(), y.to_vector<float>());
}

TEST(Optimizers, ResumeWithTheirOptions) {
  expect_resumes(optim::ASGDOptions{.lr = 0.3, .lambd = 0.1});
  expect_resumes(optim::RpropOptions{.etas = {0.1, 3}});
  expect_resumes(optim::AdafactorOptions{.eps = {2, 3}});
  expect_resumes(
      optim::MuonOptions{.ns_steps = 2, .adjust_lr_fn = optim::MuonScale::MatchRmsAdamW});
  expect_resumes(optim::SparseAdamOptions{.maximize = true});
  EXPECT_THROW(optim::Muon({start()}), ValueError);
}

TEST(Optimizers, SparseAdamLeavesOtherRowsAlone) {
  nn::Embedding table(4, 1, {.sparse = true});
  const Tensor before = table.weight.detach().clone();
  optim::SparseAdam optimizer(table.parameters(), {.lr = 1});
  for (const int64_t row : {1, 2}) {
    optimizer.zero_grad();
    table(tensor({row})).sum().backward();
    optimizer.step();
  }
  const std::vector<float> moved = (before - table.weight).to_vector<float>();
  EXPECT_EQ(moved[0], 0);
  EXPECT_NEAR(moved[1], 1, 1e-5);
  EXPECT_GT(moved[2], 0.5);
}

TEST(Optimizers, SWALRReachesItsRateAndStays) {
  optim::SGD optimizer({start()}, {.lr = 1});
  optim::SWALR scheduler(optimizer, 0.5, 2, optim::SWAAnnealing::Linear);
  for (const double rate : {0.75, 0.5, 0.5}) {
    scheduler.step();
    EXPECT_DOUBLE_EQ(optimizer.options().lr, rate);
  }
}

}  // namespace
}  // namespace plait
