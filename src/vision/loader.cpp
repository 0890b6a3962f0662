#include "plait/vision/loader.h"

#include <algorithm>
#include <exception>
#include <utility>

#include "core/check.h"
#include "core/layout.h"
#include "plait/ops/creation.h"
#include "plait/ops/random.h"
#include "vision/batch_queue.h"

namespace plait::vision {
namespace {

Pipeline pipeline_of(const ImageLoaderOptions& options) {
  return {options.decoding, options.transforms, options.normalize};
}

}  // namespace

ImageLoader::ImageLoader(Samples samples, ImageLoaderOptions options)
    : samples_(std::move(samples)), options_(std::move(options)) {
  PLAIT_CHECK_AS(ValueError, options_.batch_size > 0,
                 "ImageLoader: expected a positive batch_size, but got {}", options_.batch_size);
  const BatchQueue checked(pipeline_of(options_), options_.threads);
}

int64_t ImageLoader::size() const {
  if (options_.drop_last) return samples_.size() / options_.batch_size;
  return ceil_div(samples_.size(), options_.batch_size);
}

struct ImageLoader::Iterator::Pass {
  explicit Pass(const ImageLoader& owner)
      : loader(owner), queue(pipeline_of(owner.options_), owner.options_.threads) {
    const ImageLoaderOptions& options = loader.options_;
    const int64_t count = loader.samples_.size();
    const TensorOptions integers{.dtype = DType::Int64, .device = Device()};
    order =
        (options.shuffle ? randperm(count, integers, options.generator) : arange(count, integers))
            .to_vector<int64_t>();
    seeds = randint(0, INT64_MAX, {count}, integers, options.generator).to_vector<int64_t>();
    submit_ahead();
  }

  std::span<const int64_t> indices_of(int64_t batch) const {
    const int64_t batch_size = loader.options_.batch_size;
    const auto rest = std::span(order).subspan(batch * batch_size);
    return rest.first(std::min<size_t>(batch_size, rest.size()));
  }

  /// Two batches, and more if they are too small to keep the threads busy.
  void submit_ahead() {
    const int64_t ahead = 2 + 2 * loader.options_.threads / loader.options_.batch_size;
    for (; submitted < std::min(current + 1 + ahead, loader.size()); ++submitted) {
      std::vector<Job> jobs;
      for (const int64_t index : indices_of(submitted)) {
        jobs.push_back(
            {std::string(loader.samples_.path(index)), index, static_cast<uint64_t>(seeds[index])});
      }
      queue.submit(std::move(jobs));
    }
  }

  void take_current() {
    if (images.defined() || error) return;
    try {
      images = queue.take();
    } catch (const Error&) {
      error = std::current_exception();
    }
  }

  const ImageLoader& loader;
  BatchQueue queue;
  std::vector<int64_t> order;
  std::vector<int64_t> seeds;
  int64_t current = 0;
  int64_t submitted = 0;
  /// One of them is set once the current batch has left the queue.
  Tensor images;
  std::exception_ptr error;
};

ImageLoader::Iterator::Iterator(const ImageLoader& loader)
    : pass_(std::make_unique<Pass>(loader)) {}
ImageLoader::Iterator::Iterator(Iterator&& other) noexcept = default;
ImageLoader::Iterator& ImageLoader::Iterator::operator=(Iterator&& other) noexcept = default;
ImageLoader::Iterator::~Iterator() = default;

ImageBatch ImageLoader::Iterator::operator*() const {
  pass_->take_current();
  if (pass_->error) std::rethrow_exception(pass_->error);
  std::vector<int64_t> labels;
  for (const int64_t index : pass_->indices_of(pass_->current)) {
    labels.push_back(pass_->loader.samples_.labels()[index]);
  }
  return {pass_->images, tensor(labels)};
}

ImageLoader::Iterator& ImageLoader::Iterator::operator++() {
  pass_->take_current();
  pass_->images = Tensor();
  pass_->error = nullptr;
  ++pass_->current;
  pass_->submit_ahead();
  return *this;
}

bool ImageLoader::Iterator::operator==(std::default_sentinel_t /*end*/) const {
  return pass_->current >= pass_->loader.size();
}

}  // namespace plait::vision
