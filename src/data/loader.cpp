#include "plait/data/loader.h"

#include <algorithm>
#include <mutex>
#include <optional>
#include <utility>

#include "core/check.h"
#include "plait/ops/creation.h"
#include "plait/ops/indexing.h"
#include "plait/ops/random.h"

namespace plait::data {
namespace {

constexpr int64_t kStateVersion = 1;

struct Pass {
  /// The generator's state from which the order was drawn; undefined without `shuffle`.
  Tensor drawn_from;
  int64_t delivered = 0;
};

/// A copy of a generator's state, if it is one.
Tensor checked_generator_state(const Checkpoint& saved) {
  return Generator().set_state(saved.as<Tensor>()).get_state();
}

}  // namespace

/// Passes over a const loader may run on several threads.
struct DataLoader::Progress {
  std::mutex mutex;
  /// None between passes.
  std::optional<Pass> pass;
  /// Whether `pass` was loaded, so that the next one continues it.
  bool resumes = false;
};

DataLoader::DataLoader(std::vector<Tensor> tensors, DataLoaderOptions options)
    : tensors_(std::move(tensors)),
      options_(std::move(options)),
      progress_(std::make_shared<Progress>()) {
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

Checkpoint::Dict DataLoader::settings() const {
  return {{"version", kStateVersion},
          {"samples", samples()},
          {"batch_size", options_.batch_size},
          {"shuffle", options_.shuffle ? 1 : 0},
          {"drop_last", options_.drop_last ? 1 : 0}};
}

Checkpoint DataLoader::state_dict() const {
  const std::lock_guard lock(progress_->mutex);
  const std::optional<Pass>& pass = progress_->pass;
  Checkpoint::Dict state = settings();
  state.emplace_back("generator", options_.shuffle ? options_.generator.get_state() : Tensor());
  state.emplace_back("pass", pass ? Checkpoint::Dict{{"drawn_from", pass->drawn_from},
                                                     {"delivered", pass->delivered}}
                                  : Checkpoint());
  return state;
}

void DataLoader::load_state_dict(const Checkpoint& state) {
  for (const auto& [key, own] : settings()) {
    const auto& name = std::get<std::string>(key);
    PLAIT_CHECK_AS(ValueError, state.contains(key),
                   "DataLoader: expected the state of a C++ loader, but got one without {}", name);
    PLAIT_CHECK_AS(ValueError, state.at(key).as<int64_t>() == own.as<int64_t>(),
                   "DataLoader: expected a state with {}={}, but got {}", name, own.as<int64_t>(),
                   state.at(key).as<int64_t>());
  }
  std::optional<Pass> pass;
  if (const Checkpoint& saved = state.at("pass"); !saved.is<Checkpoint::None>()) {
    pass = {options_.shuffle ? checked_generator_state(saved.at("drawn_from")) : Tensor(),
            saved.at("delivered").as<int64_t>()};
    PLAIT_CHECK_AS(ValueError, pass->delivered >= 0 && pass->delivered <= size(),
                   "DataLoader: expected a position in [0, {}], but got {}", size(),
                   pass->delivered);
  }
  if (options_.shuffle)
    options_.generator.set_state(checked_generator_state(state.at("generator")));
  const std::lock_guard lock(progress_->mutex);
  progress_->resumes = pass.has_value();
  progress_->pass = std::move(pass);
}

DataLoader::Iterator::Iterator(const DataLoader& loader) : loader_(&loader) {
  Progress& progress = *loader.progress_;
  std::unique_lock lock(progress.mutex);
  const bool resumes = std::exchange(progress.resumes, false);
  if (resumes) batch_ = progress.pass->delivered;
  if (loader.options_.shuffle) {
    // The loader's generator has been restored to a time after it drew a resumed pass.
    const Generator generator =
        resumes ? Generator().set_state(progress.pass->drawn_from) : loader.options_.generator;
    drawn_from_ = generator.get_state();
    order_ = randperm(loader.samples(), {}, generator);
  } else {
    order_ = arange(loader.samples());
  }
  lock.unlock();
  report(batch_, batch_ >= loader.size());
}

void DataLoader::Iterator::report(int64_t batches, bool has_ended) const {
  Progress& progress = *loader_->progress_;
  const std::lock_guard lock(progress.mutex);
  if (progress.resumes) return;
  progress.pass = has_ended ? std::nullopt : std::optional(Pass{drawn_from_, batches});
}

DataLoader::Iterator& DataLoader::Iterator::operator++() {
  ++batch_;
  report(batch_, batch_ >= loader_->size());
  return *this;
}

std::vector<Tensor> DataLoader::Iterator::operator*() const {
  const int64_t batch_size = loader_->options_.batch_size;
  const int64_t first = batch_ * batch_size;
  const Tensor rows = order_.narrow(0, first, std::min(batch_size, order_.numel() - first));
  std::vector<Tensor> batch;
  batch.reserve(loader_->tensors_.size());
  for (const Tensor& tensor : loader_->tensors_) {
    batch.push_back(index_select(tensor, 0, rows.to(tensor.device())));
  }
  report(batch_ + 1, /*has_ended=*/false);
  return batch;
}

}  // namespace plait::data
