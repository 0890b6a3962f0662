#pragma once

#include <cstddef>
#include <cstdint>
#include <iterator>
#include <memory>
#include <vector>

#include "plait/generator.h"
#include "plait/serialize.h"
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
    Iterator& operator++();
    void operator++(int) { ++*this; }
    bool operator==(std::default_sentinel_t /*end*/) const { return batch_ >= loader_->size(); }

   private:
    friend DataLoader;
    explicit Iterator(const DataLoader& loader);
    /// Tells the loader that this pass has delivered `batches`, or that it has ended.
    void report(int64_t batches, bool has_ended) const;

    const DataLoader* loader_;
    /// The generator's state from which `order_` was drawn.
    Tensor drawn_from_;
    Tensor order_;
    int64_t batch_ = 0;
  };

  explicit DataLoader(std::vector<Tensor> tensors, DataLoaderOptions options = {});

  /// The number of batches in a pass.
  int64_t size() const;

  Iterator begin() const { return Iterator(*this); }
  static std::default_sentinel_t end() { return {}; }

  /// The position after the last batch that was delivered, and with `shuffle` the generator's
  /// state. With several passes at once, or copies of the loader, it is of the pass that moved
  /// last.
  Checkpoint state_dict() const;
  /// Makes the next pass give the rest of the interrupted one, and later passes follow as they
  /// would have. The state of a loader with other sizes is a ValueError, and changes nothing.
  void load_state_dict(const Checkpoint& state);

 private:
  struct Progress;

  int64_t samples() const { return tensors_.front().size(0); }
  Checkpoint::Dict settings() const;

  std::vector<Tensor> tensors_;
  DataLoaderOptions options_;
  std::shared_ptr<Progress> progress_;
};

}  // namespace plait::data
