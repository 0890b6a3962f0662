#include "transforms/level.h"

#include <algorithm>
#include <utility>

#include "ops/shape/view_op.h"

namespace plait::func {

Level::~Level() {
  for (const std::weak_ptr<Storage>& known : storages_) {
    if (const std::shared_ptr<Storage> storage = known.lock()) storage->annexes().take(number_);
  }
}

void Level::attach(const Tensor& tensor, std::unique_ptr<Annex> annex) {
  const std::shared_ptr<Storage>& storage = tensor.impl().storage;
  storage->annexes().add(std::move(annex));
  if (is_resumed_) return;
  storages_.push_back(storage);
  if (storages_.size() < limit_) return;
  std::erase_if(storages_, [](const auto& known) { return known.expired(); });
  limit_ = 2 * storages_.size() + kLeastLimit;
}

void Level::refuse_communication(const OpCall& call, std::string_view transform) {
  PLAIT_CHECK_AS(NotImplementedError, !call.op.communicates(),
                 "{}: cannot run under {}, because it talks to other ranks", call.op.name(),
                 transform);
}

Layout whole_storage(const Tensor& tensor) { return Layout::contiguous(storage_elements(tensor)); }

bool is_overwritten(const Tensor& input, TensorSpan destinations) {
  return input.defined() && std::ranges::any_of(destinations, [&](const Tensor& destination) {
           return destination.defined() && destination.impl().storage == input.impl().storage;
         });
}

}  // namespace plait::func
