// Layer norm, attention and recurrent layers.

#include <gtest/gtest.h>

#include <cmath>
#include <vector>

#include "core/tensor_impl.h"
#include "plait/plait.h"

namespace plait {
namespace {

TEST(Sequence, LayerNormStandardizesRows) {
  nn::LayerNorm norm(2, {.eps = 0});
  const Tensor output = norm(tensor({1.F, 5.F, 4.F, 2.F}).view({2, 2}));
  EXPECT_EQ(output.to_vector<float>(), std::vector<float>({-1, 1, 1, -1}));
  output.sum().backward();
  EXPECT_EQ(norm.bias.grad().to_vector<float>(), std::vector<float>({2, 2}));
}

TEST(Sequence, ChannelNormsKeepImagesPacked) {
  const Tensor features = conv2d(ones({2, 2, 4, 4}), ones({16, 2, 1, 1}));
  for (const Tensor& image : {group_norm(features, 4), instance_norm(features), features}) {
    EXPECT_TRUE(image.impl().storage->is_packed());
  }
}

TEST(Sequence, CausalAttentionWithEqualScoresAveragesThePast) {
  const Tensor same = zeros({3, 4});
  const Tensor values = tensor({2.F, 4.F, 9.F}).view({3, 1});
  const Tensor output = scaled_dot_product_attention(same, same, values, {.is_causal = true});
  EXPECT_TRUE(allclose(output.flatten(), tensor({2.F, 3.F, 5.F})));
}

TEST(Sequence, LstmCellFollowsItsFormula) {
  const CellWeights weights{.weight_ih = ones({4, 1}), .weight_hh = zeros({4, 1})};
  const RecurrentState state = recurrent_cell(CellKind::LSTM, ones({1}), weights);
  const double gate = 1 / (1 + std::exp(-1.0));
  EXPECT_NEAR(state.cell.item<double>(), gate * std::tanh(1.0), 1e-6);
  EXPECT_NEAR(state.hidden.item<double>(), gate * std::tanh(gate * std::tanh(1.0)), 1e-6);
}

TEST(Sequence, LstmCarriesItsStateAndTrainsEveryParameter) {
  manual_seed(0);
  const nn::LSTM lstm(3, 4, {.num_layers = 2, .proj_size = 2});
  const Tensor input = randn({6, 5, 3});
  const RecurrentResult whole = lstm(input);
  const RecurrentResult rest = lstm(input.narrow(0, 2, 4), lstm(input.narrow(0, 0, 2)).state);
  EXPECT_EQ(whole.state.cell.shape(), Dims({2, 5, 4}));
  EXPECT_TRUE(allclose(rest.output, whole.output.narrow(0, 2, 4), 1e-5, 1e-6));

  whole.output.sum().backward();
  EXPECT_EQ(lstm.parameters().size(), 10U);
  for (const Tensor& parameter : lstm.parameters()) {
    EXPECT_GT(parameter.grad().abs().sum().item<double>(), 0);
  }
  EXPECT_THROW(nn::GRU(3, 4, {.proj_size = 2}), ValueError);
}

}  // namespace
}  // namespace plait
