#pragma once

#include <cstddef>
#include <cstdint>
#include <iterator>
#include <vector>

#include "plait/generator.h"
#include "plait/tensor.h"

namespace plait::data {

struct DataLoaderOptions {
  int64_t batch_size = 1;
  /// Visits the samples in a new random order on each pass.
  bool shuffle = false;
  /// Leaves out a last batch that is too small.
  bool drop_last = false;
  Generator generator = default_generator();
};

/// Batches tensors whose first dimension counts the samples. A batch holds a copy of the same rows
/// of each:
///
///     const data::DataLoader loader({images, labels}, {.batch_size = 128, .shuffle = true});
///     for (const std::vector<Tensor>& batch : loader) step(batch[0], batch[1]);
class DataLoader {
 public:
  /// One pass over the samples. The loader must outlive it.
  class Iterator {
   public:
    using value_type = std::vector<Tensor>;
    using difference_type = std::ptrdiff_t;

    std::vector<Tensor> operator*() const;
    Iterator& operator++() {
      ++batch_;
      return *this;
    }
    void operator++(int) { ++batch_; }
    bool operator==(std::default_sentinel_t /*end*/) const { return batch_ >= loader_->size(); }

   private:
    friend DataLoader;
    explicit Iterator(const DataLoader& loader);

    const DataLoader* loader_;
    Tensor order_;
    int64_t batch_ = 0;
  };

  explicit DataLoader(std::vector<Tensor> tensors, DataLoaderOptions options = {});

  /// The number of batches in a pass.
  int64_t size() const;

  Iterator begin() const { return Iterator(*this); }
  static std::default_sentinel_t end() { return {}; }

 private:
  int64_t samples() const { return tensors_.front().size(0); }

  std::vector<Tensor> tensors_;
  DataLoaderOptions options_;
};

}  // namespace plait::data
