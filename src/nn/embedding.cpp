#include "plait/nn/embedding.h"

#include "plait/grad_mode.h"
#include "plait/ops/random.h"

namespace plait::nn {

Embedding::Embedding(int64_t num_embeddings, int64_t embedding_dim, const EmbeddingOptions& options)
    : weight(register_parameter("weight", randn({num_embeddings, embedding_dim}))),
      options_(options) {
  const NoGrad no_grad;
  if (options.padding_idx) weight[*options.padding_idx].zero_();
}

Tensor Embedding::forward(const Tensor& input) { return embedding(input, weight, options_); }

}  // namespace plait::nn
