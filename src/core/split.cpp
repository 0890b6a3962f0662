#include "core/split.h"

#include <utility>

namespace plait {

Proposals::Proposals(List placements) : outer_(std::exchange(in_force(), std::move(placements))) {}

Proposals::~Proposals() { in_force() = std::move(outer_); }

Proposals::List& Proposals::in_force() {
  thread_local List placements;
  return placements;
}

SplitRefusal::SplitRefusal(std::string_view op, const std::string& reason)
    : NotImplementedError(reason) {
  credit_to(op);
}

void SplitRefusal::credit_to(std::string_view op) {
  message_ = std::string(op) + ": " + NotImplementedError::what();
}

}  // namespace plait
