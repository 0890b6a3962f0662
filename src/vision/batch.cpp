#include "vision/batch.h"

#include <chrono>
#include <utility>

#include "core/check.h"
#include "core/storage.h"
#include "core/tensor_impl.h"
#include "vision/decoder.h"
#include "vision/plan.h"
#include "vision/planes.h"

namespace plait::vision {
namespace {

constexpr int64_t kChannels = 3;

/// A FileError whose message also has the sample.
class SampleFileError : public FileError {
 public:
  SampleFileError(const FileError& error, std::string message)
      : FileError(error), message_(std::move(message)) {}

  const char* what() const noexcept override { return message_.c_str(); }

 private:
  std::string message_;
};

[[noreturn]] void rethrow_for(const Job& job, const std::exception_ptr& thrown) {
  const auto describe = [&](const Error& error) {
    const bool has_path = std::string_view(error.what()).find(job.path) != std::string_view::npos;
    if (has_path) return fmt::format("{} (sample {})", error.what(), job.index);
    return fmt::format("{} (sample {}, '{}')", error.what(), job.index, job.path);
  };
  try {
    std::rethrow_exception(thrown);
  } catch (const FileError& error) {
    throw SampleFileError(error, describe(error));
  } catch (const UnknownFormatError& error) {
    throw UnknownFormatError(describe(error));
  } catch (const ImageError& error) {
    throw ImageError(describe(error));
  } catch (const ValueError& error) {
    throw ValueError(describe(error));
  } catch (const OutOfMemoryError& error) {
    throw OutOfMemoryError(describe(error));
  }
}

}  // namespace

Batch::Batch(std::shared_ptr<const Pipeline> pipeline, std::vector<Job> jobs)
    : pipeline_(std::move(pipeline)), jobs_(std::move(jobs)), outcomes_(jobs_.size()) {
  PLAIT_CHECK_AS(ValueError, !jobs_.empty(), "expected a batch of samples, but got an empty one");
}

void Batch::load(size_t job) noexcept {
  try {
    const EncodedImage image(jobs_[job].path, pipeline_->decoding);
    transform(job, image->size(), image.turn(), [&](Box part) { return image->decode(part); });
  } catch (const std::exception&) {
    outcomes_[job].error = std::current_exception();
  }
  const std::scoped_lock lock(mutex_);
  if (++loaded_ == jobs_.size()) all_loaded_.notify_all();
}

void Batch::transform(size_t job, Size stored, Turn turn, FunctionRef<Pixels(Box)> decode) {
  const Generator generator(jobs_[job].seed);
  Plan plan(stored, turn);
  for (const Transform& step : pipeline_->transforms) plan.add(step, generator);
  const Pixels pixels = plan.run(decode);
  outcomes_[job].size = plan.size();
  void* place = place_for(job, plan.size());
  if (place == nullptr) return;
  if (pipeline_->normalize) {
    write_planes(Interleaved::rgb_of(pixels), *pipeline_->normalize, static_cast<float*>(place));
  } else {
    write_planes(Interleaved::rgb_of(pixels), static_cast<uint8_t*>(place));
  }
}

void Batch::transform_decoded(size_t job, const Tensor& image) {
  const Size size{image.size(0), image.size(1)};
  const Pixels pixels(Box::whole(size));
  pixels.tensor().copy_(image);
  try {
    transform(job, size, {}, [&](Box /*part*/) { return pixels; });
  } catch (const Error&) {
    rethrow_for(jobs_[job], std::current_exception());
  }
}

void* Batch::place_for(size_t job, Size size) {
  const size_t bytes = kChannels * size.height * size.width * itemsize(dtype());
  const std::scoped_lock lock(mutex_);
  if (!memory_) {
    memory_ = std::make_shared<Storage>(jobs_.size() * bytes, Device());
    size_ = size;
  }
  return size == size_ ? static_cast<std::byte*>(memory_->plain_buffer()) + job * bytes : nullptr;
}

bool Batch::wait(double seconds) {
  std::unique_lock lock(mutex_);
  return all_loaded_.wait_for(lock, std::chrono::duration<double>(seconds),
                              [&] { return loaded_ == jobs_.size(); });
}

Tensor Batch::finish(const Fallback& fallback) {
  for (size_t job = 0; job < jobs_.size(); ++job) {
    if (!outcomes_[job].error) continue;
    if (!fallback) rethrow_for(jobs_[job], outcomes_[job].error);
    transform_decoded(job, fallback(jobs_[job]));
  }
  const auto describe = [&](size_t job) {
    const auto [height, width] = outcomes_[job].size;
    return fmt::format("{} at entry {} (sample {}, '{}')", Dims{kChannels, height, width}, job,
                       jobs_[job].index, jobs_[job].path);
  };
  for (size_t job = 1; job < jobs_.size(); ++job) {
    PLAIT_CHECK(outcomes_[job].size == outcomes_[0].size,
                "stack expects each tensor to be equal size, but got {} and {}", describe(0),
                describe(job));
  }
  const Dims shape{std::ssize(jobs_), kChannels, size_.height, size_.width};
  return Tensor(
      std::make_shared<TensorImpl>(std::move(memory_), Layout::contiguous(shape), dtype()));
}

}  // namespace plait::vision
