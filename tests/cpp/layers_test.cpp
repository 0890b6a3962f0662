#include <gtest/gtest.h>

#include <string>
#include <vector>

#include "plait/plait.h"
#include "references.h"

namespace plait {
namespace {

using Tensors = std::vector<Tensor>;

/// Loads the state that Python's layer wrote, and holds the results of `call` to PyTorch's.
void expect_like_pytorch(const char* name, nn::Module& layer,
                         const std::function<Tensors(const Tensors&)>& call) {
  const Checkpoint& stored = references().at("layers").at(name);
  const StateDict state = stored.at("state").state_dict();
  layer.load_state_dict(state);
  for (size_t i = 0; i < state.size(); ++i) EXPECT_EQ(layer.state_dict()[i].first, state[i].first);
  layer.eval();
  Tensors inputs;
  for (const Checkpoint& input : stored.at("inputs").items()) inputs.push_back(input.as<Tensor>());
  const Tensors outputs = call(inputs);
  ASSERT_EQ(outputs.size(), stored.at("outputs").items().size());
  for (size_t i = 0; i < outputs.size(); ++i) {
    const auto& expected = stored.at("outputs").items()[i].as<Tensor>();
    ASSERT_EQ(outputs[i].shape(), expected.shape());
    EXPECT_TRUE(allclose(outputs[i], expected, 1e-5, 1e-5)) << "output " << i;
  }
}

Tensor padding() { return arange(10).view({2, 5}) >= 8; }

TEST(Norms, GroupNormIsPyTorchs) {
  nn::GroupNorm norm(2, 4);
  expect_like_pytorch("group_norm", norm, [&](const Tensors& x) { return Tensors{norm(x[0])}; });
  EXPECT_THROW(nn::GroupNorm(2, 3), ValueError);
}

TEST(Norms, InstanceNormIsPyTorchs) {
  nn::InstanceNorm2d norm(3, {.affine = true, .track_running_stats = true});
  expect_like_pytorch("instance_norm", norm, [&](const Tensors& x) {
    norm.train();
    const Tensor first = norm(x[0]);
    norm.eval();
    return Tensors{first, norm(x[0][0])};
  });
  EXPECT_THROW(norm(ones({3, 2})), ValueError);
  EXPECT_THROW(norm(ones({1, 2, 2, 2})), ValueError);
}

TEST(Norms, BatchNormIsPyTorchs) {
  nn::BatchNorm1d norm(3, {.momentum = std::nullopt});
  expect_like_pytorch("batch_norm", norm, [&](const Tensors& x) {
    norm.train();
    Tensors outputs = {norm(x[0]), norm(x[0] * 2)};
    norm.eval();
    outputs.push_back(norm(x[0]));
    return outputs;
  });
  StateDict older = norm.state_dict();
  older.pop_back();
  EXPECT_TRUE(norm.load_state_dict(older).missing_keys.empty());
  EXPECT_EQ(norm.num_batches_tracked.item<int64_t>(), 2);
}

TEST(AttentionLayers, MultiheadAttentionIsPyTorchs) {
  nn::MultiheadAttention attention(
      4, 2, {.add_bias_kv = true, .kdim = 3, .vdim = 2, .batch_first = true});
  expect_like_pytorch("attention", attention, [&](const Tensors& x) {
    const auto [output, weights] = attention(x[0], x[1], x[2], {.key_padding_mask = padding()},
                                             nn::MultiheadAttention::Weights::PerHead);
    return Tensors{output, weights};
  });
  EXPECT_THROW(nn::MultiheadAttention(4, 3), ValueError);
}

TEST(AttentionLayers, TheEncoderLayerIsPyTorchs) {
  nn::TransformerEncoderLayer layer(4, 2, {.dim_feedforward = 6});
  const Tensor mask = nn::generate_square_subsequent_mask(4);
  expect_like_pytorch("encoder", layer, [&](const Tensors& x) {
    return Tensors{layer(x[0]), layer(x[0], {.attn_mask = mask, .is_causal = true})};
  });
  const Tensor x = randn({16, 2, 4});
  const Tensor without_dropout = layer(x);
  layer.train();
  EXPECT_FALSE(equal(layer(x), without_dropout));
}

TEST(AttentionLayers, TheDecoderLayerIsPyTorchs) {
  nn::TransformerDecoderLayer layer(4, 2,
                                    {.dim_feedforward = 6,
                                     .activation = [](const Tensor& x) { return gelu(x); },
                                     .norm_first = true});
  expect_like_pytorch("decoder", layer, [&](const Tensors& x) {
    return Tensors{layer(x[0], x[1], {.attn_mask = nn::generate_square_subsequent_mask(4)},
                         {.key_padding_mask = padding()})};
  });
}

TEST(FunctionalCall, UsesTheGivenTensorsWithTheirHistory) {
  nn::Sequential model(nn::Linear(2, 1, {.bias = false}));
  const Tensor own = model.parameters().at(0);
  const Tensor leaf = ones({1, 2}).requires_grad_();
  const Tensor y = func::functional_call(model, {{"0.weight", leaf * 3}, {"0.bias", ones(1)}},
                                         tensor({1.0F, 2.0F}));
  EXPECT_EQ(y.item<float>(), 10);
  y.backward();
  EXPECT_EQ(leaf.grad().to_vector<float>(), (std::vector<float>{3, 6}));
  EXPECT_FALSE(own.grad().defined());
  ASSERT_EQ(model.parameters().size(), 1);
  EXPECT_TRUE(model.parameters()[0].is_same(own));
}

TEST(FunctionalCall, RestoresTheModuleAfterAnError) {
  nn::Linear layer(2, 2);
  const Tensor own = layer.weight;
  EXPECT_THROW(func::functional_call(layer, {{"weight", ones({2, 2})}}, ones(3)), Error);
  EXPECT_THROW(
      func::functional_call(layer, {{"weight", ones({2, 2})}, {"scale", ones(1)}}, ones(2)),
      ValueError);
  EXPECT_TRUE(layer.weight.is_same(own));
}

TEST(FunctionalCall, ReplacesATiedTensorEverywhere) {
  nn::Sequential model;
  const nn::Linear& first = model.append(nn::Linear(1, 1, {.bias = false}));
  model.append(nn::Linear(1, 1, {.bias = false})).weight = first.weight;
  const Tensor three = full({1, 1}, 3.0);
  EXPECT_EQ(func::functional_call(model, {{"1.weight", three}}, ones(1)).item<float>(), 9);
  EXPECT_THROW(func::functional_call(model, {{"0.weight", three}, {"1.weight", -three}}, ones(1)),
               ValueError);
  EXPECT_EQ(model.parameters().size(), 1);
}

TEST(FunctionalCall, StacksTheStateOfAnEnsemble) {
  std::vector<nn::BatchNorm1d> norms;
  for (int i = 0; i < 3; ++i) nn::init::constant_(norms.emplace_back(1).bias, i);
  const auto [parameters, buffers] = func::stack_module_state(norms);
  EXPECT_EQ(parameters.at(1).first, "bias");
  EXPECT_EQ(parameters.at(1).second.to_vector<float>(), (std::vector<float>{0, 1, 2}));
  EXPECT_TRUE(parameters.at(1).second.is_leaf() && parameters.at(1).second.requires_grad());
  EXPECT_EQ(buffers.at(0).second.shape(), Dims({3, 1}));

  const nn::BatchNorm1d wider(2);
  EXPECT_THROW(func::stack_module_state({norms[0], wider}), Error);
  norms[1].eval();
  EXPECT_THROW(func::stack_module_state(norms), Error);
}

}  // namespace
}  // namespace plait
