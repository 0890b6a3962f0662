#include "graph/lazy/cache.h"

#include <algorithm>
#include <list>
#include <mutex>
#include <unordered_map>
#include <utility>

#define XXH_INLINE_ALL
#include <xxhash.h>

namespace plait::graph {
namespace {

constexpr int64_t kMostBytes = int64_t{32} << 20;
/// Fusing costs microseconds for each op. Below this many elements for each, that is more than the
/// op takes, so it waits until the stretch has come a second time.
constexpr int64_t kElementsWorthFusing = int64_t{1} << 17;
/// After this many plans for one key, all its numbers are taken to vary.
constexpr int kMostPlans = 4;

struct Entry {
  uint64_t hash = 0;
  Words key{};
  uint64_t function = 0;
  /// The plan holds those that do not vary as constants.
  std::vector<int64_t> numbers{};
  std::vector<bool> vary{};
  std::shared_ptr<const Plan> plan{};
  bool is_fused = false;
  int plans = 0;
  int64_t bytes = 0;

  /// Notes the numbers that differ from the plan's constants, and returns whether there are any.
  bool find_changes(const std::vector<int64_t>& given, std::vector<bool>& changed) const {
    for (size_t i = 0; i < given.size(); ++i) {
      if (given[i] == numbers[i] || vary[i]) continue;
      if (changed.empty()) changed = vary;
      changed[i] = true;
    }
    return !changed.empty();
  }
};

class Cache {
 public:
  FoundPlan find(const Record& record, int64_t elements, const Lazy::Mode& mode) {
    Entry fresh{XXH3_64bits(record.words.data(), record.words.size() * sizeof(int64_t))};
    fresh.is_fused = elements / static_cast<int64_t>(record.steps) >= kElementsWorthFusing;
    std::unique_lock lock(mutex_);
    if (const auto known = index_.find(fresh.hash);
        known != index_.end() && known->second->key == record.words) {
      const Entry& entry = *known->second;
      entries_.splice(entries_.begin(), entries_, known->second);
      if (!entry.find_changes(record.numbers, fresh.vary)) {
        if (entry.is_fused) return {entry.plan, workspace_};
        fresh.vary = entry.vary;
      }
      fresh.is_fused = true;
      fresh.plans = entry.plans;
    }
    lock.unlock();

    fresh.vary.resize(record.numbers.size());
    if (++fresh.plans >= kMostPlans) fresh.vary.assign(record.numbers.size(), true);
    fresh.plan = std::make_shared<Plan>(build_ir(record, fresh.vary), fresh.is_fused);
    fresh.key = record.words;
    fresh.numbers = record.numbers;
    fresh.function = mode.function;
    fresh.bytes = fresh.plan->bytes() + std::ssize(fresh.key) * int64_t{sizeof(int64_t)};
    lock.lock();
    FoundPlan found{fresh.plan, workspace_};
    add(std::move(fresh), mode);
    return found;
  }

  void clear() {
    const std::lock_guard lock(mutex_);
    while (!entries_.empty()) remove(entries_.begin());
    workspace_ = std::make_shared<Workspace>();
    built_ = 0;
  }

  CacheCounts counts() {
    const std::lock_guard lock(mutex_);
    return {built_, std::ssize(entries_), bytes_};
  }

 private:
  using Entries = std::list<Entry>;

  void add(Entry entry, const Lazy::Mode& mode) {
    if (const auto known = index_.find(entry.hash); known != index_.end()) remove(known->second);
    ++built_;
    bytes_ += entry.bytes;
    entries_.push_front(std::move(entry));
    index_[entries_.front().hash] = entries_.begin();
    while (bytes_ > kMostBytes && entries_.size() > 1) remove(std::prev(entries_.end()));
    if (std::ssize(entries_) <= mode.most_graphs) return;
    int64_t own = 0;
    for (auto next = entries_.begin(); next != entries_.end();) {
      const auto current = next++;
      if (current->function == mode.function && ++own > mode.most_graphs) remove(current);
    }
  }

  void remove(Entries::iterator entry) {
    bytes_ -= entry->bytes;
    index_.erase(entry->hash);
    entries_.erase(entry);
  }

  std::mutex mutex_;
  /// With the most recently used first.
  Entries entries_;
  std::unordered_map<uint64_t, Entries::iterator> index_;
  int64_t bytes_ = 0;
  int64_t built_ = 0;
  std::shared_ptr<Workspace> workspace_ = std::make_shared<Workspace>();
};

Cache& cache() {
  // Never destroyed, since other threads may still run ops while the process exits.
  static Cache& shared = *new Cache;
  return shared;
}

}  // namespace

FoundPlan find_plan(const Record& record, int64_t elements, const Lazy::Mode& mode) {
  return cache().find(record, elements, mode);
}

void clear_plans() { cache().clear(); }

CacheCounts cache_counts() { return cache().counts(); }

}  // namespace plait::graph
