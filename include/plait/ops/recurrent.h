#pragma once

#include <cstdint>
#include <vector>

#include "plait/op_modes.h"
#include "plait/tensor.h"

namespace plait {

/// One direction of one layer, laid out as in PyTorch. The last three are optional.
struct CellWeights {
  Tensor weight_ih{};
  Tensor weight_hh{};
  Tensor bias_ih{};
  Tensor bias_hh{};
  /// Projects an LSTM's hidden state.
  Tensor weight_hr{};
};

/// Only an LSTM has a `cell`. A state that is left undefined starts as zeros.
struct RecurrentState {
  Tensor hidden{};
  Tensor cell{};
};

struct RecurrentOptions {
  /// Whether each layer has a second set of weights, which reads the sequence backwards.
  bool bidirectional = false;
  /// Whether batches are (N, L, features) and not (L, N, features).
  bool batch_first = false;
  /// The probability of dropping each value between layers.
  double dropout = 0;
  /// For packed sequences: the input is (rows, features), of which each step has this many.
  std::vector<int64_t> batch_sizes{};
};

struct RecurrentResult {
  /// The last layer's hidden state at every step, with the directions side by side.
  Tensor output;
  RecurrentState state;
};

/// Runs a stack of recurrent layers over a batch of sequences, or over one of shape (L, features).
/// States have shape (weights.size(), N, size), without N for a single sequence.
RecurrentResult recurrent(CellKind kind, const Tensor& input,
                          const std::vector<CellWeights>& weights, const RecurrentState& state = {},
                          const RecurrentOptions& options = {});

/// One step, for an input and states of shape (N, size) or (size).
RecurrentState recurrent_cell(CellKind kind, const Tensor& input, const CellWeights& weights,
                              const RecurrentState& state = {});

}  // namespace plait
