#pragma once

#include <algorithm>
#include <list>
#include <memory>
#include <utility>

#include "backends/gpu/target.h"

namespace plait::gpu {

/// A library's plans for the transforms that a queue has run last. They hold the device's memory.
template <typename Plan>
class FourierPlans {
 public:
  /// `arguments` follow `lines` in the constructor of a new plan.
  const std::shared_ptr<Plan>& get(const ComplexLines& lines, const auto&... arguments) {
    const auto found = std::ranges::find(plans_, lines, &Entry::first);
    if (found == plans_.end()) {
      plans_.emplace_front(lines, std::make_shared<Plan>(lines, arguments...));
    } else {
      plans_.splice(plans_.begin(), plans_, found);
    }
    return plans_.front().second;
  }

  void drop_oldest() {
    while (plans_.size() > kKept) plans_.pop_back();
  }

 private:
  using Entry = std::pair<ComplexLines, std::shared_ptr<Plan>>;
  static constexpr size_t kKept = 32;

  std::list<Entry> plans_;
};

}  // namespace plait::gpu
