#include "plait/nn/sequence.h"

#include "nn/parameters.h"
#include "plait/ops/creation.h"
#include "plait/ops/sample_norm.h"

namespace plait::nn {

LayerNorm::LayerNorm(const Dims& normalized_shape, const LayerNormOptions& options)
    : weight(register_parameter("weight",
                                options.elementwise_affine ? ones(normalized_shape) : Tensor())),
      bias(register_parameter(
          "bias", options.elementwise_affine && options.bias ? zeros(normalized_shape) : Tensor())),
      normalized_shape_(normalized_shape),
      eps_(options.eps) {}

Tensor LayerNorm::forward(const Tensor& input) {
  return layer_norm(input, normalized_shape_, weight, bias, eps_);
}

template <CellKind kKind>
Recurrent<kKind>::Recurrent(int64_t input_size, int64_t hidden_size,
                            const RecurrentOptions& options)
    : options_(options) {
  const char* name = kKind == CellKind::LSTM ? "LSTM" : kKind == CellKind::GRU ? "GRU" : "RNN";
  weights_ =
      register_parameters(*this, recurrent_shapes(name, kKind, input_size, hidden_size, options));
  reset_recurrent(parameters(), hidden_size);
}

template <CellKind kKind>
RecurrentResult Recurrent<kKind>::forward(const Tensor& input, const RecurrentState& state) const {
  std::vector<CellWeights> weights;
  for (auto next = weights_.begin(); next != weights_.end(); next += 5) {
    weights.push_back({*next[0], *next[1], *next[2], *next[3], *next[4]});
  }
  return recurrent(kKind, input, weights, state,
                   {.bidirectional = options_.bidirectional,
                    .batch_first = options_.batch_first,
                    .dropout = training() ? options_.dropout : 0});
}

template class Recurrent<CellKind::Tanh>;
template class Recurrent<CellKind::ReLU>;
template class Recurrent<CellKind::LSTM>;
template class Recurrent<CellKind::GRU>;

}  // namespace plait::nn
