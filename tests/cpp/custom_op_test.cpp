#include <gtest/gtest.h>

#include "plait/plait.h"

namespace plait {
namespace {

using library::Tensors;

/// It reads values on the host, which neither a trace nor `vmap` could follow.
library::CustomOp cube() {
  return {.name = "tests::cube",
          .kernel =
              [](const Tensors& x) {
                const auto value = x[0].item<double>();
                return Tensors{full({}, value * value * value, x[0].options())};
              },
          .fake = [](const Tensors& x) { return Tensors{empty_like(x[0])}; },
          .setup_backward =
              [](const Tensors& inputs, const Tensors& /*results*/) {
                return library::Backward{
                    [](const Tensors& grads, const Tensors& saved, const auto& /*needs*/) {
                      return Tensors{grads[0] * 3 * saved[0] * saved[0]};
                    },
                    inputs};
              }};
}

TEST(CustomOp, IsDifferentiatedTracedAndBatched) {
  const Tensor x = full({}, 2.0).requires_grad_();
  cube()({x})[0].backward();
  EXPECT_EQ(x.grad().item<double>(), 12);

  auto compiled = compile([](const Tensor& input) { return cube()({input})[0] + 1; });
  for (const double value : {1.0, 2.0, 3.0}) {
    EXPECT_EQ(compiled(full({}, value)).item<double>(), value * value * value + 1);
  }

  const Tensor samples = arange(4).to(DType::Float32);
  EXPECT_TRUE(equal(func::vmap(func::grad(cube()))({samples})[0], 3 * samples * samples));
  EXPECT_TRUE(cube()({x.to(Device(DeviceType::Meta))})[0].device().is_meta());
  EXPECT_THROW(func::jvp(cube(), {x}, {x.detach()}), NotImplementedError);
}

TEST(CustomOp, RefusesAnUnsoundDefinition) {
  EXPECT_THROW(library::CustomOp{.name = "tests::none"}({ones({1})}), ValueError);
  library::CustomOp op = cube();
  EXPECT_THROW(op({Tensor()}), Error);
  op.mutates = {1};
  EXPECT_THROW(op({ones({})}), ValueError);
  op.setup_backward = nullptr;
  EXPECT_THROW(op({ones({})}), IndexError);
}

}  // namespace
}  // namespace plait
