#include "plait/nn/embedding.h"

#include "nn/parameters.h"
#include "plait/ops/creation.h"

namespace plait::nn {

Embedding::Embedding(int64_t num_embeddings, int64_t embedding_dim, const EmbeddingOptions& options)
    : weight(register_parameter("weight", empty({num_embeddings, embedding_dim}))),
      options_(options) {
  if (options.padding_idx) {
    options_.padding_idx = padding_row("Embedding", num_embeddings, *options.padding_idx);
  }
  reset_embedding(weight, options_.padding_idx);
}

Tensor Embedding::forward(const Tensor& input) { return embedding(input, weight, options_); }

}  // namespace plait::nn
