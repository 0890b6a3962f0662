#pragma once

#include <condition_variable>
#include <cstdint>
#include <exception>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "core/function_ref.h"
#include "plait/vision/io.h"
#include "vision/pixels.h"

namespace plait::vision {

/// From a file to its place in a batch.
struct Pipeline {
  DecodeOptions decoding;
  std::vector<Transform> transforms;
  /// Without it, images stay uint8.
  std::optional<Normalize> normalize;
};

struct Job {
  std::string path;
  /// The sample's number, for messages.
  int64_t index = 0;
  /// The transforms draw from a generator with this seed.
  uint64_t seed = 0;
};

/// Gives an image that `Batch::load` could not, as uint8 (H, W, 4) on the CPU, or throws.
using Fallback = std::function<Tensor(const Job&)>;

/// Images on their way into one tensor. Several threads may load different ones at once.
class Batch {
 public:
  Batch(std::shared_ptr<const Pipeline> pipeline, std::vector<Job> jobs);

  const std::vector<Job>& jobs() const { return jobs_; }

  /// Touches neither the host nor any tensor. An error is kept for `finish`.
  void load(size_t job) noexcept;
  /// Whether all jobs have been loaded within `seconds`.
  bool wait(double seconds);
  /// The images (N, 3, H, W), once all are loaded. It throws the first error, with its sample.
  Tensor finish(const Fallback& fallback);

 private:
  struct Outcome {
    Size size;
    std::exception_ptr error;
  };

  void transform(size_t job, Size stored, Turn turn, FunctionRef<Pixels(Box)> decode);
  void transform_decoded(size_t job, const Tensor& image);
  /// Where the job's image goes, or null if it differs in size from another.
  void* place_for(size_t job, Size size);
  DType dtype() const { return pipeline_->normalize ? DType::Float32 : DType::UInt8; }

  std::shared_ptr<const Pipeline> pipeline_;
  std::vector<Job> jobs_;
  std::vector<Outcome> outcomes_;

  std::mutex mutex_;
  std::condition_variable all_loaded_;
  size_t loaded_ = 0;
  /// The first image to arrive decides the size, so memory is taken only once work has begun.
  Size size_;
  std::shared_ptr<Storage> memory_;
};

}  // namespace plait::vision
