#include "core/interceptor.h"

#include <map>
#include <utility>

#include "core/execution.h"

namespace plait {
namespace {

Interceptor* top_standing = nullptr;
thread_local Interceptor* top = nullptr;

}  // namespace

TensorList dispatch_from(Interceptor* first, OpCall& call) {
  for (Interceptor* next = first; next != nullptr; next = next->below_) {
    if (next->claims(call)) return next->intercept(call);
  }
  return execute(call);
}

void look_beneath(const Tensor& tensor, FunctionRef<void(const Tensor&)> look) {
  const Interceptor* top = top_pushed();
  if (top == nullptr) return look(tensor);
  const Beneath beneath(*top);
  look_beneath(top->all_values(tensor), look);
}

TensorList send_down(OpCall& call) {
  return dispatch_from(top != nullptr ? top : top_standing, call);
}

TensorList Interceptor::pass_down(OpCall& call) const { return dispatch_from(below_, call); }

Standing::Standing(Tier tier, Interceptor& interceptor) {
  static std::multimap<Tier, Interceptor*> all;
  all.emplace(tier, &interceptor);
  Interceptor** link = &top_standing;
  for (const auto& entry : all) {
    *link = entry.second;
    link = &entry.second->below_;
  }
}

Pushed::Pushed(Interceptor& interceptor) : previous_(std::exchange(top, &interceptor)) {
  interceptor.pushed_below_ = previous_;
  interceptor.below_ = previous_ != nullptr ? previous_ : top_standing;
}

Pushed::~Pushed() { top = previous_; }

Beneath::Beneath(const Interceptor& interceptor)
    : previous_(std::exchange(top, interceptor.pushed_below())) {}

Beneath::~Beneath() { top = previous_; }

Interceptor* top_pushed() { return top; }

}  // namespace plait
