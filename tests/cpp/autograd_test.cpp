#include <gtest/gtest.h>

#include "plait/plait.h"

namespace plait {
namespace {

using Tensors = std::vector<Tensor>;

class Cube final : public autograd::Function {
 public:
  std::string name() const override { return "Cube"; }
  Tensors forward(autograd::ForwardContext& context, const Tensors& inputs) override {
    context.saved = inputs;
    return {inputs[0] * inputs[0] * inputs[0]};
  }
  Tensors backward(const autograd::BackwardArguments& arguments) override {
    return {arguments.grads[0] * 3 * arguments.saved[0] * arguments.saved[0]};
  }
};

TEST(Autograd, CustomFunctionDifferentiatesTwice) {
  const Tensor x = full({}, 2.0, {.requires_grad = true});
  const Tensors y = autograd::call(std::make_unique<Cube>(), {x});
  const Tensors first = autograd::grad(y, {x}, {}, {.create_graph = true});
  EXPECT_EQ(first[0].item<float>(), 12);
  EXPECT_EQ(autograd::grad({first[0] + x}, {x})[0].item<float>(), 13);
}

TEST(Autograd, HooksRunUntilRemoved) {
  const Tensor x = full({}, 2.0, {.requires_grad = true});
  std::vector<float> seen;
  const auto handle = autograd::register_hook(x, [](const Tensor& grad) { return grad * 10; });
  autograd::register_post_accumulate_grad_hook(
      x, [&](const Tensor& leaf) { seen.push_back(leaf.grad().item<float>()); });
  (x * 3).backward();
  handle.remove();
  (x * 3).backward();
  EXPECT_EQ(seen, (std::vector<float>{30, 33}));
}

TEST(Autograd, GuardsLastForTheirScope) {
  const Tensor weight = ones({2, 2}, {.requires_grad = true});
  {
    const Autocast autocast;
    const Tensor product = linear(ones({1, 2}), weight);
    EXPECT_EQ(product.dtype(), DType::BFloat16);
    product.sum().backward();
    const InferenceMode inference;
    const GradMode gradients(true);
    EXPECT_FALSE(matmul(weight, weight).requires_grad());
  }
  EXPECT_EQ(weight.grad().dtype(), DType::Float32);
  EXPECT_EQ(matmul(weight, weight).dtype(), DType::Float32);
  EXPECT_TRUE(is_grad_enabled());
}

}  // namespace
}  // namespace plait
