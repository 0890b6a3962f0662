#pragma once

// Which parameters the layers of both APIs have, and how those start. Each function that gives
// shapes also checks the layer's arguments, and names `layer` in its errors.

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "plait/nn/attention.h"
#include "plait/nn/sequence.h"

namespace plait::nn {

/// Names in the order of the state dict. A parameter that an option leaves out has no shape.
using ParameterShapes = std::vector<std::pair<std::string, std::optional<Dims>>>;

/// Registers parameters that have no values yet, and returns their slots.
std::vector<const Tensor*> register_parameters(Module& module, const ParameterShapes& shapes);

Dims conv_weight_shape(std::string_view layer, int64_t in_channels, int64_t out_channels,
                       const Dims& kernel_size, int64_t groups, bool transposed);
void check_same_padding(std::string_view layer, const Dims& stride);

void check_group_norm(int64_t num_groups, int64_t num_channels);

/// `padding_idx`, counted from the start.
int64_t padding_row(std::string_view layer, int64_t num_embeddings, int64_t padding_idx);
/// Draws normal vectors, and zeroes the one at `padding_idx`.
void reset_embedding(const Tensor& weight, std::optional<int64_t> padding_idx);

/// The members of CellWeights, for one direction after the other.
ParameterShapes recurrent_shapes(std::string_view layer, CellKind kind, int64_t input_size,
                                 int64_t hidden_size, const RecurrentOptions& options);
/// Draws uniformly within 1 / sqrt(hidden_size).
void reset_recurrent(std::span<const Tensor> parameters, int64_t hidden_size);

/// The members of MultiHeadWeights, but for the two of the projection `out_proj`.
ParameterShapes attention_shapes(int64_t embed_dim, int64_t num_heads,
                                 const MultiheadAttentionOptions& options);
void reset_attention(const MultiHeadWeights& weights);

}  // namespace plait::nn
