#pragma once

#include <cstdint>

// The choices that ops hand on to their kernels.

namespace plait {

/// What fills the border of `1 2 3`, shown for two places in front.
enum class PadMode : uint8_t {
  Constant,   ///< `0 0 1 2 3`
  Reflect,    ///< `3 2 1 2 3`
  Replicate,  ///< `1 1 1 2 3`
  Circular,   ///< `2 3 1 2 3`
};

/// The first two are plain recurrent networks.
enum class CellKind : uint8_t { Tanh, ReLU, LSTM, GRU };

/// How many blocks of `hidden_size` rows the weights of a cell have.
constexpr int64_t gate_count(CellKind kind) {
  if (kind == CellKind::LSTM) return 4;
  return kind == CellKind::GRU ? 3 : 1;
}

}  // namespace plait
