#include "core/memory_users.h"

#include <atomic>
#include <cstdint>
#include <utility>

#include "core/storage.h"

namespace plait {
namespace {

std::atomic<int64_t> unlocked_work = 0;

}  // namespace

Export::Export(std::shared_ptr<Storage> storage) : storage_(std::move(storage)) {
  storage_->begin_export();
}

Export::~Export() { storage_->end_export(); }

UnlockedWork::UnlockedWork() { ++unlocked_work; }

UnlockedWork::~UnlockedWork() { --unlocked_work; }

bool UnlockedWork::is_running() { return unlocked_work > 0; }

}  // namespace plait
