#pragma once

#include <cstdint>

#include "plait/nn/module.h"
#include "plait/ops/embedding.h"

namespace plait::nn {

/// A table of vectors, looked up by index. They start normal, but for zeros at `padding_idx`.
class Embedding : public Layer {
 public:
  Embedding(int64_t num_embeddings, int64_t embedding_dim, const EmbeddingOptions& options = {});
  Tensor forward(const Tensor& input) override;

  Tensor& weight;

 private:
  EmbeddingOptions options_;
};

}  // namespace plait::nn
