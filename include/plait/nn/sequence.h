#pragma once

// The layers of sequence models. They are made on the CPU in the default dtype; see `Module::to`.

#include <cstdint>
#include <vector>

#include "plait/nn/module.h"
#include "plait/ops/recurrent.h"

namespace plait::nn {

struct LayerNormOptions {
  double eps = 1e-5;
  /// Whether there are a weight and, with `bias`, a bias.
  bool elementwise_affine = true;
  bool bias = true;
};

/// Normalizes over the last dimensions, which have `normalized_shape`.
class LayerNorm : public Layer {
 public:
  explicit LayerNorm(const Dims& normalized_shape, const LayerNormOptions& options = {});
  Tensor forward(const Tensor& input) override;

  Tensor& weight;
  Tensor& bias;

 private:
  Dims normalized_shape_;
  double eps_;
};

struct RecurrentOptions {
  int64_t num_layers = 1;
  bool bias = true;
  bool batch_first = false;
  /// The probability of dropping each value between layers, in training.
  double dropout = 0;
  bool bidirectional = false;
  /// If positive, the size to which an LSTM projects its hidden state.
  int64_t proj_size = 0;
};

/// A stack of recurrent layers; see `plait::recurrent`. Parameters have PyTorch's names.
template <CellKind kKind>
class Recurrent : public Module {
 public:
  Recurrent(int64_t input_size, int64_t hidden_size, const RecurrentOptions& options = {});

  RecurrentResult forward(const Tensor& input, const RecurrentState& state = {}) const;
  RecurrentResult operator()(const Tensor& input, const RecurrentState& state = {}) const {
    return forward(input, state);
  }

 private:
  RecurrentOptions options_;
  /// The members of CellWeights, for one direction after the other.
  std::vector<const Tensor*> weights_;
};

using RNN = Recurrent<CellKind::Tanh>;
using LSTM = Recurrent<CellKind::LSTM>;
using GRU = Recurrent<CellKind::GRU>;

}  // namespace plait::nn
