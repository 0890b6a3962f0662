#pragma once

#include <cstddef>
#include <cstdint>
#include <iterator>
#include <memory>
#include <optional>
#include <vector>

#include "plait/generator.h"
#include "plait/runtime.h"
#include "plait/tensor.h"
#include "plait/vision/folder.h"
#include "plait/vision/io.h"
#include "plait/vision/transforms.h"

namespace plait::vision {

struct ImageLoaderOptions {
  std::vector<Transform> transforms{};
  /// Without it, images stay uint8.
  std::optional<Normalize> normalize = Normalize{};
  int64_t batch_size = 1;
  /// Visits the samples in a new random order on each pass.
  bool shuffle = false;
  /// Leaves out a last batch that is too small.
  bool drop_last = false;
  /// Batches do not depend on it.
  int64_t threads = get_num_threads();
  /// Decides the order and the random transforms.
  Generator generator = default_generator();
  DecodeOptions decoding{};
};

struct ImageBatch {
  Tensor images;  ///< (N, 3, H, W), as RGB
  Tensor labels;  ///< (N), int64
};

/// Batches image files, which its threads decode and transform ahead of their use:
///
///     const ImageLoader loader(ImageFolder("photos").samples,
///                              {.transforms = {RandomResizedCrop{{224, 224}}}, .batch_size = 32});
///     for (const auto& [images, labels] : loader) step(images, labels);
class ImageLoader {
 public:
  /// One pass over the samples, whose threads end with it. The loader must outlive it.
  class Iterator {
   public:
    using value_type = ImageBatch;
    using difference_type = std::ptrdiff_t;

    Iterator(Iterator&& other) noexcept;
    Iterator& operator=(Iterator&& other) noexcept;
    ~Iterator();

    /// Waits for the batch. If a file is bad, it throws an error with the file's name and index,
    /// and the pass can go on with the next batch.
    ImageBatch operator*() const;
    Iterator& operator++();
    void operator++(int) { ++*this; }
    bool operator==(std::default_sentinel_t /*end*/) const;

   private:
    friend ImageLoader;
    explicit Iterator(const ImageLoader& loader);

    struct Pass;
    std::unique_ptr<Pass> pass_;
  };

  explicit ImageLoader(Samples samples, ImageLoaderOptions options = {});

  /// The number of batches in a pass.
  int64_t size() const;

  Iterator begin() const { return Iterator(*this); }
  static std::default_sentinel_t end() { return {}; }

 private:
  Samples samples_;
  ImageLoaderOptions options_;
};

}  // namespace plait::vision
