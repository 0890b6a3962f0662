#include "plait/data/loader.h"

#include <algorithm>
#include <utility>

#include "core/check.h"
#include "plait/ops/creation.h"
#include "plait/ops/indexing.h"
#include "plait/ops/random.h"

namespace plait::data {

DataLoader::DataLoader(std::vector<Tensor> tensors, DataLoaderOptions options)
    : tensors_(std::move(tensors)), options_(std::move(options)) {
  PLAIT_CHECK_AS(ValueError, !tensors_.empty(), "DataLoader: expected tensors, but got none");
  PLAIT_CHECK_AS(ValueError, options_.batch_size > 0,
                 "DataLoader: expected a positive batch_size, but got {}", options_.batch_size);
  for (const Tensor& tensor : tensors_) {
    PLAIT_CHECK_AS(ValueError, tensor.dim() > 0 && tensor.size(0) == samples(),
                   "DataLoader: expected tensors of one length, but got shapes {} and {}",
                   tensors_.front().shape(), tensor.shape());
  }
}

int64_t DataLoader::size() const {
  const bool has_short_batch = !options_.drop_last && samples() % options_.batch_size != 0;
  return samples() / options_.batch_size + (has_short_batch ? 1 : 0);
}

DataLoader::Iterator::Iterator(const DataLoader& loader)
    : loader_(&loader),
      order_(loader.options_.shuffle ? randperm(loader.samples(), {}, loader.options_.generator)
                                     : arange(loader.samples())) {}

std::vector<Tensor> DataLoader::Iterator::operator*() const {
  const int64_t batch_size = loader_->options_.batch_size;
  const int64_t first = batch_ * batch_size;
  const Tensor rows = order_.narrow(0, first, std::min(batch_size, order_.numel() - first));
  std::vector<Tensor> batch;
  batch.reserve(loader_->tensors_.size());
  for (const Tensor& tensor : loader_->tensors_) {
    batch.push_back(index_select(tensor, 0, rows.to(tensor.device())));
  }
  return batch;
}

}  // namespace plait::data
