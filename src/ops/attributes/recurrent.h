#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "core/fields.h"
#include "plait/op_modes.h"

namespace plait {

/// One direction of one recurrent layer, with H units, G gates and hidden states of size P.
///
/// Inputs: the input's share of the gates (rows, G H), the first hidden state (N, P), the first
/// cell state (N, H), weight_hh, bias_hh and weight_hr. The cell state has no columns except in an
/// LSTM, and the last two are optional.
///
/// Outputs: the hidden states (rows, P), the last hidden and cell states, and a trace for the
/// backward pass. Each row of that has the hidden state's share of the gates, and both states
/// before the step.
struct RecurrentLayerAttributes {
  static constexpr std::string_view kName = "recurrent_layer";
  CellKind kind = CellKind::Tanh;
  /// The rows of each step, which are the first ones of the batch. They never increase.
  std::vector<int64_t> batch_sizes;
  bool reverse = false;
  /// If not, the trace has only the N rows that one step needs.
  bool keeps_trace = false;
  PLAIT_FIELDS(RecurrentLayerAttributes, kind, batch_sizes, reverse, keeps_trace)

  friend bool operator==(const RecurrentLayerAttributes&,
                         const RecurrentLayerAttributes&) = default;
};

/// Inputs: the six of the forward pass, the gradients of its first three outputs, and the trace.
/// Outputs: the gradients of the six inputs; that of an absent weight_hr is empty.
struct RecurrentLayerBackwardAttributes {
  static constexpr std::string_view kName = "recurrent_layer_backward";
  RecurrentLayerAttributes forward;
  PLAIT_FIELDS(RecurrentLayerBackwardAttributes, forward)

  friend bool operator==(const RecurrentLayerBackwardAttributes&,
                         const RecurrentLayerBackwardAttributes&) = default;
};

struct RecurrentStep {
  int64_t first_row = 0;
  int64_t rows = 0;
};

/// The steps in the order in which the forward pass takes them.
inline std::vector<RecurrentStep> steps_of(const RecurrentLayerAttributes& attributes) {
  std::vector<RecurrentStep> steps;
  int64_t row = 0;
  for (const int64_t size : attributes.batch_sizes) {
    steps.push_back({row, size});
    row += size;
  }
  return attributes.reverse ? std::vector(steps.rbegin(), steps.rend()) : steps;
}

/// The pointwise part of a step. `V` is an Expr for kernels and a Tensor for decompositions.
template <typename V>
struct CellFormulas {
  CellKind kind;
  /// Each gate's share from the input, and from the hidden state.
  std::vector<V> from_input;
  std::vector<V> from_hidden;
  /// What passes by the gates: an LSTM's cell state, and otherwise the hidden state.
  V carried;

  /// The new hidden state before any projection, then an LSTM's new cell state.
  std::vector<V> forward() const {
    if (kind == CellKind::Tanh) return {tanh(sum(0))};
    if (kind == CellKind::ReLU) return {where(sum(0) <= 0, 0, sum(0))};
    if (kind == CellKind::GRU) {
      const V fresh = tanh(from_input[2] + gate(0) * from_hidden[2]);
      return {fresh + gate(1) * (carried - fresh)};
    }
    const V cell = gate(1) * carried + gate(0) * tanh(sum(2));
    return {gate(3) * tanh(cell), cell};
  }

  /// The gradients of `from_input`, then for an LSTM or a GRU that of `carried`. Last comes that of
  /// a GRU's `from_hidden[2]`; the others are those of `from_input`.
  std::vector<V> backward(const V& grad, const V& cell_grad) const {
    const auto slope = [](const V& value) { return value * (1 - value); };
    if (kind == CellKind::Tanh) {
      const V hidden = tanh(sum(0));
      return {grad * (1 - hidden * hidden)};
    }
    if (kind == CellKind::ReLU) return {where(sum(0) <= 0, 0, grad)};
    if (kind == CellKind::GRU) {
      const V reset = gate(0);
      const V update = gate(1);
      const V fresh = tanh(from_input[2] + reset * from_hidden[2]);
      const V fresh_grad = grad * (1 - update) * (1 - fresh * fresh);
      return {fresh_grad * from_hidden[2] * slope(reset), grad * (carried - fresh) * slope(update),
              fresh_grad, grad * update, fresh_grad * reset};
    }
    const V input = gate(0);
    const V forget = gate(1);
    const V fresh = tanh(sum(2));
    const V output = gate(3);
    const V squashed = tanh(forget * carried + input * fresh);
    const V total = cell_grad + grad * output * (1 - squashed * squashed);
    return {total * fresh * slope(input), total * carried * slope(forget),
            total * input * (1 - fresh * fresh), grad * squashed * slope(output), total * forget};
  }

 private:
  V sum(size_t index) const { return from_input[index] + from_hidden[index]; }
  /// The sigmoid, in a form whose derivatives cannot overflow.
  V gate(size_t index) const { return 0.5 * tanh(0.5 * sum(index)) + 0.5; }
};

}  // namespace plait
