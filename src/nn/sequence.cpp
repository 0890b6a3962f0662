#include "plait/nn/sequence.h"

#include <cmath>

#include "core/check.h"
#include "plait/nn/init.h"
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
  PLAIT_CHECK_AS(ValueError, hidden_size > 0 && options.num_layers > 0,
                 "Recurrent: expected a positive hidden_size and num_layers, but got {} and {}",
                 hidden_size, options.num_layers);
  const int64_t proj_size = options.proj_size;
  PLAIT_CHECK_AS(
      ValueError,
      proj_size == 0 || (kKind == CellKind::LSTM && proj_size > 0 && proj_size < hidden_size),
      "Recurrent: expected a proj_size of 0 or, in an LSTM, below hidden_size {}, but "
      "got {}",
      hidden_size, proj_size);
  const int64_t directions = options.bidirectional ? 2 : 1;
  const int64_t width = proj_size > 0 ? proj_size : hidden_size;
  const int64_t rows = gate_count(kKind) * hidden_size;
  const double bound = 1 / std::sqrt(static_cast<double>(hidden_size));
  for (int64_t i = 0; i < options.num_layers * directions; ++i) {
    const auto add = [&](std::string name, const Dims& shape, bool wanted) {
      name += "_l" + std::to_string(i / directions) + (i % directions == 1 ? "_reverse" : "");
      const Tensor values = wanted ? init::uniform_(empty(shape), -bound, bound) : Tensor();
      weights_.push_back(&register_parameter(std::move(name), values));
    };
    add("weight_ih", {rows, i < directions ? input_size : directions * width}, true);
    add("weight_hh", {rows, width}, true);
    add("bias_ih", rows, options.bias);
    add("bias_hh", rows, options.bias);
    add("weight_hr", {proj_size, hidden_size}, proj_size > 0);
  }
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
