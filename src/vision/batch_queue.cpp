#include "vision/batch_queue.h"

#include <pthread.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <thread>
#include <utility>

#include "core/check.h"
#include "core/host.h"
#include "vision/plan.h"
#include "vision/planes.h"

namespace plait::vision {
namespace {

constexpr int64_t kMaxThreads = 1024;
/// How long Ctrl-C can go unnoticed.
constexpr double kInterruptSeconds = 0.05;

}  // namespace

class BatchQueue::Pool {
 public:
  explicit Pool(int64_t threads) {
    for (int64_t i = 0; i < threads; ++i) {
      threads_.emplace_back([this](const std::stop_token& stop) { work(stop); });
      pthread_setname_np(threads_.back().native_handle(), "plait-images");
    }
  }

  void add(const std::shared_ptr<Batch>& batch) {
    const std::scoped_lock lock(mutex_);
    for (size_t job = 0; job < batch->jobs().size(); ++job) jobs_.emplace_back(batch, job);
    has_jobs_.notify_all();
  }

  void clear() {
    const std::scoped_lock lock(mutex_);
    jobs_.clear();
  }

 private:
  void work(const std::stop_token& stop) {
    std::unique_lock lock(mutex_);
    while (has_jobs_.wait(lock, stop, [&] { return !jobs_.empty(); })) {
      auto [batch, job] = std::move(jobs_.front());
      jobs_.pop_front();
      lock.unlock();
      std::exchange(batch, nullptr)->load(job);
      lock.lock();
    }
  }

  std::mutex mutex_;
  std::condition_variable_any has_jobs_;
  std::deque<std::pair<std::shared_ptr<Batch>, size_t>> jobs_;
  /// Last, so that they have ended before the rest goes.
  std::vector<std::jthread> threads_;
};

BatchQueue::BatchQueue(Pipeline pipeline, int64_t threads)
    : pipeline_(std::make_shared<Pipeline>(std::move(pipeline))),
      threads_(threads),
      process_(getpid()) {
  PLAIT_CHECK_AS(ValueError, threads > 0 && threads <= kMaxThreads,
                 "expected 1 to {} threads to load images, but got {}", kMaxThreads, threads);
  std::ranges::for_each(pipeline_->transforms, check_transform);
  if (pipeline_->normalize) check_normalize(*pipeline_->normalize, 3);
}

BatchQueue::~BatchQueue() { discard(); }

std::vector<std::vector<Job>> BatchQueue::leave_parent() {
  std::vector<std::vector<Job>> pending;
  const pid_t process = getpid();
  if (std::exchange(process_, process) == process) return pending;
  for (const auto& batch : batches_) pending.push_back(batch->jobs());
  // Threads that are gone may hold their locks, so these can be neither used nor destroyed.
  std::ignore = pool_.release();
  std::ignore = new auto(std::exchange(batches_, {}));
  return pending;
}

void BatchQueue::resume_in_child() {
  for (std::vector<Job>& jobs : leave_parent()) submit(std::move(jobs));
}

void BatchQueue::submit(std::vector<Job> jobs) {
  resume_in_child();
  auto batch = std::make_shared<Batch>(pipeline_, std::move(jobs));
  if (!pool_) pool_ = std::make_unique<Pool>(threads_);
  pool_->add(batch);
  batches_.push_back(std::move(batch));
}

bool BatchQueue::wait(double seconds) {
  const auto start = std::chrono::steady_clock::now();
  while (true) {
    resume_in_child();
    PLAIT_CHECK(!batches_.empty(), "no batch of images is on its way, or the loader was stopped");
    const std::shared_ptr<Batch> batch = batches_.front();
    if (batch->wait(0)) return true;
    const std::chrono::duration<double> spent = std::chrono::steady_clock::now() - start;
    if (!(spent.count() < seconds)) return false;
    host().run_unlocked([&] { batch->wait(std::min(seconds - spent.count(), kInterruptSeconds)); });
    host().check_interrupt();
  }
}

Tensor BatchQueue::take(const Fallback& fallback) {
  wait(INFINITY);
  const std::shared_ptr<Batch> batch = std::move(batches_.front());
  batches_.pop_front();
  return batch->finish(fallback);
}

void BatchQueue::discard() {
  leave_parent();
  if (pool_) pool_->clear();
  batches_.clear();
}

void BatchQueue::close() {
  discard();
  pool_.reset();
}

}  // namespace plait::vision
