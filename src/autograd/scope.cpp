#include "autograd/scope.h"

#include <utility>

#include "core/annex.h"

namespace plait::autograd {
namespace {

thread_local const GradientScope* innermost = nullptr;

}  // namespace

GradientScope::GradientScope()
    : number_(new_scope_number()), outer_(std::exchange(innermost, this)) {}

GradientScope::~GradientScope() { innermost = outer_; }

const GradientScope* innermost_scope() { return innermost; }

bool is_watching(uint64_t scope) {
  for (const GradientScope* next = innermost; next != nullptr; next = next->outer_) {
    if (next->number_ == scope) return true;
    if (next->is_opaque_) return false;
  }
  return scope == 0;
}

OutsideScopes::OutsideScopes(const GradientScope* outer) : inner_(std::exchange(innermost, outer)) {
  for (const GradientScope* next = inner_; next != outer; next = next->outer_) {
    if (next->is_opaque_) set_grad_enabled(false);
  }
}

OutsideScopes::~OutsideScopes() {
  if (std::exchange(innermost, inner_) != inner_) set_grad_enabled(was_enabled_);
}

}  // namespace plait::autograd
