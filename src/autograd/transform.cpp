#include "autograd/transform.h"

#include "autograd/scope.h"

namespace plait::autograd {
namespace {

thread_local int living = 0;

}  // namespace

Transform::Transform() { ++living; }

Transform::~Transform() { --living; }

bool is_within_transform() { return living > 0 || innermost_scope() != nullptr; }

Outcome run_function(const std::shared_ptr<Function>& function, const std::vector<Tensor>& inputs) {
  for (Interceptor* next = top_pushed(); next != nullptr; next = next->pushed_below()) {
    if (auto* transform = dynamic_cast<Transform*>(next)) {
      return transform->call_function(function, inputs);
    }
  }
  return record_function(function, inputs, [&] {
    const NoGrad no_grad;
    Outcome outcome;
    outcome.results = function->forward(outcome.context, inputs);
    function->setup_context(outcome.context, inputs, outcome.results);
    return outcome;
  });
}

}  // namespace plait::autograd
