#include <pthread.h>

#include <algorithm>
#include <mutex>
#include <utility>
#include <vector>

#include "backends/cpu/ducc/plan.h"

namespace plait::cpu::ducc {
namespace {

constexpr size_t kMostPlans = 64;
constexpr int64_t kMostBytes = int64_t{256} << 20;

class PlanCache {
 public:
  /// It is never destroyed, as other threads may compute while the process exits.
  static PlanCache& get() {
    static PlanCache& cache = *new PlanCache();
    return cache;
  }

  std::shared_ptr<const Plan> find(const PlanKey& key) {
    const std::lock_guard lock(mutex_);
    const auto found = std::find_if(entries_.begin(), entries_.end(),
                                    [&](const Entry& entry) { return entry.first == key; });
    if (found == entries_.end()) return nullptr;
    std::rotate(entries_.begin(), found, found + 1);
    return entries_.front().second;
  }

  void add(const PlanKey& key, const std::shared_ptr<const Plan>& plan) {
    if (plan->bytes() > kMostBytes) return;
    const std::lock_guard lock(mutex_);
    entries_.emplace(entries_.begin(), key, plan);
    bytes_ += plan->bytes();
    while (entries_.size() > kMostPlans || bytes_ > kMostBytes) {
      bytes_ -= entries_.back().second->bytes();
      entries_.pop_back();
    }
  }

 private:
  using Entry = std::pair<PlanKey, std::shared_ptr<const Plan>>;

  PlanCache() {
    const auto unlock = [] { get().mutex_.unlock(); };
    pthread_atfork([] { get().mutex_.lock(); }, unlock, unlock);
  }

  std::mutex mutex_;
  /// The newest first.
  std::vector<Entry> entries_;
  int64_t bytes_ = 0;
};

}  // namespace

std::shared_ptr<const Plan> cached_plan(const PlanKey& key) {
  std::shared_ptr<const Plan> plan = PlanCache::get().find(key);
  if (plan == nullptr) {
    // Making one may ask for others, so the cache is not locked meanwhile.
    plan = make_plan(key);
    PlanCache::get().add(key, plan);
  }
  return plan;
}

}  // namespace plait::cpu::ducc
