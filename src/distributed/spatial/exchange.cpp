#include "distributed/spatial/exchange.h"

#include <utility>

#include "distributed/communicate.h"

namespace plait::distributed {

Exchange::Exchange(std::string_view name, std::string signature, const Grid& grid, Order order)
    : grid_(&grid),
      order_(order),
      plan_{std::string(name), joined(signature, grid.group), false, std::move(signature)} {}

void Exchange::send(const Dims& place, TensorSpan parts, std::string_view subject) {
  add(Step::Kind::Send, place, parts, subject);
}

void Exchange::receive(const Dims& place, TensorSpan parts, std::string_view subject) {
  add(Step::Kind::Receive, place, parts, subject);
}

void Exchange::add(Step::Kind kind, const Dims& place, TensorSpan parts, std::string_view subject) {
  const bool sends = kind == Step::Kind::Send;
  std::optional<Plan::Slot> all;
  for (const Tensor& part : parts) {
    if (part.numel() == 0) continue;
    const Plan::Slot slot = plan_.add(order_(part.shape()), part.dtype());
    (sends ? plan_.inputs : plan_.outputs).push_back(slot);
    (sends ? sent_ : received_).push_back(part);
    if (!all) all = {{{0}, {1}, slot.layout.offset}, slot.dtype};
    all->layout.shape[0] += part.numel();
  }
  if (!all) return;
  plan_.add_message(kind, *all, grid_->rank_at(place), Plan::kTile,
                    fmt::format("{}{}, {} bytes", plan_.signature, subject, all->bytes()));
}

void Exchange::start() {
  if (plan_.moves.empty()) return;
  work_ =
      distributed::start(std::move(plan_), std::exchange(sent_, {}), std::exchange(received_, {}));
}

void Exchange::wait() const {
  if (work_) work_->wait();
}

}  // namespace plait::distributed
