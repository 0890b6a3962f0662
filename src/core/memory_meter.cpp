#include "core/memory_meter.h"

#include <algorithm>
#include <utility>

namespace plait {
namespace {

thread_local const MemoryMeter* active = nullptr;

}  // namespace

MemoryMeter::MemoryMeter()
    : count_(std::make_shared<Count>()), previous_(std::exchange(active, this)) {}

MemoryMeter::~MemoryMeter() { active = previous_; }

MemoryMeter::Share::Share(size_t bytes) {
  if (active == nullptr) return;
  count_ = active->count_;
  add(static_cast<int64_t>(bytes));
  count_->peak = std::max(count_->peak, count_->bytes.load());
}

}  // namespace plait
