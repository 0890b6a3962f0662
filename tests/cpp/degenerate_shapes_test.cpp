// Sweeps the kernels that oneDNN serves over the shapes that its own tests leave out. The oracle is
// float64, which never reaches oneDNN, and the values are small integers, whose sums are exact.
// PLAIT_SWEEP_CASES and PLAIT_SWEEP_SEED ask for a longer or another sweep.

#include <fmt/core.h>
#include <gtest/gtest.h>

#include <cstdlib>
#include <functional>
#include <random>
#include <string>
#include <vector>

#include "backends/cpu/runtime/allocator.h"
#include "core/check.h"
#include "plait/plait.h"

namespace plait {
namespace {

using Tensors = std::vector<Tensor>;
using Function = std::function<Tensor(const Tensors&)>;

int setting(const char* name, int otherwise) {
  const char* text = std::getenv(name);
  return text != nullptr ? std::atoi(text) : otherwise;
}

class DegenerateShapes : public testing::Test {
 protected:
  DegenerateShapes() {
    cpu::allocator().set_poisoning(true);
    manual_seed(0);
  }
  ~DegenerateShapes() override {
    cpu::allocator().set_poisoning(false);
    set_num_threads(threads_);
  }

  int64_t one_of(const std::vector<int64_t>& choices) {
    return choices[random_() % choices.size()];
  }
  int64_t up_to(uint32_t most) { return 1 + static_cast<int64_t>(random_() % most); }

  /// Holds the result and all gradients in each dtype against those in float64.
  static void expect_exact(const std::string& name, const std::vector<Dims>& shapes,
                           const Function& function) {
    Tensors values;
    for (const Dims& shape : shapes) values.push_back(randint(-1, 2, shape));
    Tensor grad;
    const auto run = [&](DType dtype) {
      Tensors leaves;
      for (const Tensor& value : values) leaves.push_back(value.to(dtype).requires_grad_());
      Tensors results{function(leaves)};
      if (!grad.defined()) grad = randint(-1, 2, results[0].shape());
      results[0].backward(grad.to(dtype));
      for (const Tensor& leaf : leaves) results.push_back(leaf.grad());
      return results;
    };
    const Tensors exact = run(DType::Float64);
    for (const DType dtype : {DType::Float32, DType::BFloat16, DType::Float16}) {
      const int64_t overruns = cpu::allocator().overruns();
      const Tensors results = run(dtype);
      for (size_t i = 0; i < exact.size(); ++i) {
        EXPECT_TRUE(equal(results[i], exact[i].to(dtype))) << name << ' ' << dtype << " part " << i;
      }
      EXPECT_EQ(cpu::allocator().overruns(), overruns) << name << ' ' << dtype;
    }
  }

  static void expect_exact_convolution(const Dims& input, const Dims& weight,
                                       const ConvOptions& options, bool with_bias,
                                       bool is_blocked) {
    std::vector<Dims> shapes{input, weight};
    if (with_bias) shapes.emplace_back(weight[0]);
    const std::string name = fmt::format(
        "input {} weight {} stride {} padding {} dilation {} bias {} blocked {} threads {}", input,
        weight, options.stride, options.padding, options.dilation, with_bias, is_blocked,
        get_num_threads());
    expect_exact(name, shapes, [&](const Tensors& leaves) {
      const auto convolve = std::array{conv1d, conv2d, conv3d}[input.rank() - 3];
      return convolve(is_blocked ? format_cast(leaves[0], Format::NC1HWC0) : leaves[0], leaves[1],
                      with_bias ? leaves[2] : Tensor(), options);
    });
  }

  const int cases_ = setting("PLAIT_SWEEP_CASES", 600);

 private:
  const int threads_ = get_num_threads();
  std::mt19937 random_{static_cast<unsigned>(setting("PLAIT_SWEEP_SEED", 0))};
};

TEST_F(DegenerateShapes, KnownFaultsOfOneDnn) {
  for (const int64_t kernel : {2, 3}) {
    expect_exact_convolution({2, 32, 16, 1}, {32, 32, kernel, kernel}, {.stride = 2, .padding = 1},
                             false, false);
  }
  expect_exact_convolution({2, 32, 3}, {16, 32, 7}, {.stride = 4, .padding = 3}, false, false);
  expect_exact_convolution({1, 32, 2, 3, 5}, {15, 32, 4, 1, 1},
                           {.stride = {4, 2, 1}, .padding = {3, 0, 0}}, false, false);
  expect_exact_convolution({1, 16, 3, 4, 4}, {16, 16, 3, 3, 3}, {.stride = 2, .padding = 1}, false,
                           false);
  expect_exact_convolution({1, 16, 6, 2, 6}, {16, 16, 1, 7, 1}, {.padding = {0, 3, 0}}, false,
                           false);
  expect_exact_convolution({2, 1, 5, 16}, {16, 1, 7, 7}, {.stride = 2, .padding = 3}, false, false);
  expect_exact_convolution({2, 1, 48}, {3, 1, 7}, {.stride = 2, .padding = 3}, false, false);
  expect_exact_convolution({1, 1, 7, 3, 3}, {17, 1, 7, 2, 2},
                           {.stride = {2, 4, 1}, .padding = {3, 1, 0}, .dilation = {1, 1, 2}},
                           false, false);
  expect_exact_convolution({2, 17, 8, 40}, {4, 17, 3, 3}, {.dilation = 2}, false, false);
  expect_exact_convolution({2, 16, 3, 33}, {8, 8, 1, 1}, {.dilation = {2, 1}, .groups = 2}, false,
                           false);
  expect_exact_convolution({1, 16, 5, 6}, {21, 16, 1, 1}, {}, false, false);
  expect_exact_convolution({1, 2, 52}, {8, 2, 7}, {.stride = 2, .padding = 18, .dilation = 3},
                           false, false);
  for (const int64_t channels : {1, 4, 12}) {
    expect_exact_convolution({32, channels, 32, 32}, {8, channels, 1, 1}, {.stride = 2}, true,
                             false);
  }
}

TEST_F(DegenerateShapes, Convolutions) {
  const std::vector<int64_t> widths{1, 2, 3, 4, 8, 15, 16, 17, 32, 48};
  for (int done = 0; done < cases_;) {
    const int64_t rank = one_of({1, 2, 2, 2, 3});
    const int64_t groups = one_of({1, 1, 1, 1, 2, 3, 16, 20});
    const bool is_depthwise = groups > 3;
    const bool is_pointwise = one_of({0, 0, 0, 0, 1}) == 1;
    Dims input{one_of({1, 2, 3, 9}), groups * (is_depthwise ? 1 : one_of(widths))};
    Dims weight{groups * (is_depthwise ? one_of({1, 1, 1, 2}) : one_of(widths)), input[1] / groups};
    ConvOptions options{.stride = {}, .padding = {}, .dilation = {}, .groups = groups};
    bool fits = true;
    for (int64_t d = 0; d < rank; ++d) {
      // Kernels unroll along the rows, and some are wrong at only a few lengths.
      input.push_back(one_of({1, 1, 2, 2, 3, 3, 4, 5, 8, 17, 33, up_to(32), up_to(128)}));
      weight.push_back(is_pointwise ? 1 : one_of({1, 2, 3, 3, 3, 4, 5, 7}));
      options.stride.push_back(one_of({1, 1, 1, 2, 2, 3, 4}));
      options.dilation.push_back(one_of({1, 1, 1, 1, 1, 2, 3}));
      const int64_t reach = (weight.back() - 1) * options.dilation.back();
      options.padding.push_back(
          one_of({0, 0, reach / 2, reach / 2, reach / 2, std::min<int64_t>(1, reach), reach,
                  one_of({reach / 3, reach + 1})}));
      fits &= input.back() + 2 * options.padding.back() > reach;
    }
    constexpr int64_t kMostMultiplications = 1 << 23;
    if (!fits || input.product() / input[1] * weight.product() > kMostMultiplications) continue;
    set_num_threads(one_of({1, 2, 3}));
    const bool with_bias = one_of({0, 1}) == 1;
    expect_exact_convolution(input, weight, options, with_bias,
                             rank == 2 && one_of({0, 0, 0, 1}) == 1);
    ++done;
  }
}

TEST_F(DegenerateShapes, MatrixProducts) {
  const std::vector<int64_t> sizes{1, 1, 2, 3, 15, 16, 17, 33, 64, 129, 300};
  for (int done = 0; done < cases_ / 4; ++done) {
    const Dims mnk{one_of(sizes), one_of(sizes), one_of(sizes)};
    const bool turns_a = one_of({0, 1}) == 1;
    const bool turns_b = one_of({0, 1}) == 1;
    const bool with_bias = one_of({0, 1}) == 1;
    std::vector<Dims> shapes{turns_a ? Dims{mnk[2], mnk[0]} : Dims{mnk[0], mnk[2]},
                             turns_b ? Dims{mnk[2], mnk[1]} : Dims{mnk[1], mnk[2]}};
    if (with_bias) shapes.emplace_back(mnk[1]);
    set_num_threads(one_of({1, 2, 3}));
    expect_exact(fmt::format("m, n, k {} turned {} {} bias {}", mnk, turns_a, turns_b, with_bias),
                 shapes, [&](const Tensors& leaves) {
                   return linear(turns_a ? leaves[0].t() : leaves[0],
                                 turns_b ? leaves[1].t() : leaves[1],
                                 with_bias ? leaves[2] : Tensor());
                 });
  }
}

}  // namespace
}  // namespace plait
