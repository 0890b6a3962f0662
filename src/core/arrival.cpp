#include "core/arrival.h"

#include <algorithm>
#include <atomic>
#include <list>
#include <mutex>
#include <optional>
#include <utility>

#include "core/interceptor.h"
#include "core/tensor_impl.h"

namespace plait {
namespace {

struct Arrival {
  const Arrivals* scope;
  std::vector<std::shared_ptr<Storage>> storages;
  std::function<void()> wait;

  bool writes(const Storage& storage) const {
    return std::ranges::count(storages, &storage, &std::shared_ptr<Storage>::get) > 0;
  }
};

thread_local const Arrivals* innermost = nullptr;

/// Those of all threads, since a storage does not know its thread.
std::list<Arrival>& expected = *new std::list<Arrival>;
std::mutex expected_mutex;
std::atomic<int> expected_count = 0;

/// The oldest that `matches`. Its storages no longer wait for it.
std::optional<Arrival> take(const auto& matches) {
  if (expected_count == 0) return std::nullopt;
  const std::lock_guard lock(expected_mutex);
  const auto found = std::ranges::find_if(expected, matches);
  if (found == expected.end()) return std::nullopt;
  Arrival arrival = std::move(*found);
  expected.erase(found);
  --expected_count;
  for (const auto& storage : arrival.storages) storage->end_pending(Access::Write);
  return arrival;
}

void refuse_use(const Arrival& arrival) {
  for (const auto& storage : arrival.storages) {
    storage->stand_in_for(std::make_shared<Storage>(0, storage->device(), Backing::Placeholder),
                          "expected a tensor with values, but got a sum over ranks from a backward "
                          "pass that has failed");
  }
}

void complete(const Arrival& arrival) {
  try {
    arrival.wait();
  } catch (...) {
    refuse_use(arrival);
    throw;
  }
}

/// Storages wait by themselves too, but a graph would see nothing of that.
class FirstUse final : public Interceptor {
  bool claims(const OpCall& call) const override {
    return expected_count.load(std::memory_order_relaxed) > 0 && !call.is_view() &&
           (std::ranges::any_of(call.inputs, is_arriving) ||
            std::ranges::any_of(call.destinations, is_arriving));
  }

  TensorList intercept(OpCall& call) override {
    for (const TensorSpan tensors : {call.inputs, call.destinations}) {
      for (const Tensor& tensor : tensors) {
        if (tensor.defined()) await_arrival(*tensor.impl().storage);
      }
    }
    return pass_down(call);
  }
};

FirstUse first_use;
const Standing kStanding(Tier::Placement, first_use);

}  // namespace

Arrivals::Arrivals() : outer_(std::exchange(innermost, this)) {}

Arrivals::~Arrivals() {
  innermost = outer_;
  while (const auto arrival = take([&](const Arrival& each) { return each.scope == this; })) {
    refuse_use(*arrival);
  }
}

void Arrivals::expect(const std::vector<Tensor>& results, std::function<void()> wait) {
  if (innermost == nullptr) return wait();
  Arrival arrival{innermost, {}, std::move(wait)};
  for (const Tensor& result : results) {
    arrival.storages.emplace_back(result.impl().storage)->begin_pending(Access::Write);
  }
  const std::lock_guard lock(expected_mutex);
  expected.push_back(std::move(arrival));
  ++expected_count;
}

void Arrivals::finish() const {
  while (const auto arrival = take([&](const Arrival& each) { return each.scope == this; })) {
    complete(*arrival);
  }
}

Promptly::Promptly() : suspended_(std::exchange(innermost, nullptr)) {}

Promptly::~Promptly() { innermost = suspended_; }

bool is_arriving(const Tensor& tensor) {
  if (expected_count == 0 || !tensor.defined()) return false;
  const Storage& storage = *tensor.impl().storage;
  if (!storage.is_pending()) return false;
  const std::lock_guard lock(expected_mutex);
  return std::ranges::any_of(expected, [&](const Arrival& each) { return each.writes(storage); });
}

void await_arrival(const Storage& storage) {
  if (const auto arrival = take([&](const Arrival& each) { return each.writes(storage); })) {
    complete(*arrival);
  }
}

}  // namespace plait
