#include "core/memory_users.h"

#include <atomic>
#include <cstdint>
#include <unordered_map>
#include <utility>

namespace plait {
namespace {

std::atomic<int64_t> unlocked_work = 0;

std::unordered_map<const Storage*, int64_t>& export_counts() {
  // Never destroyed, since an array may outlive static objects.
  static auto& counts = *new std::unordered_map<const Storage*, int64_t>;
  return counts;
}

}  // namespace

Export::Export(std::shared_ptr<Storage> storage) : storage_(std::move(storage)) {
  ++export_counts()[storage_.get()];
}

Export::~Export() {
  const auto entry = export_counts().find(storage_.get());
  if (--entry->second == 0) export_counts().erase(entry);
}

bool Export::exists_for(const Storage& storage) { return export_counts().contains(&storage); }

UnlockedWork::UnlockedWork() { ++unlocked_work; }

UnlockedWork::~UnlockedWork() { --unlocked_work; }

bool UnlockedWork::is_running() { return unlocked_work > 0; }

}  // namespace plait
