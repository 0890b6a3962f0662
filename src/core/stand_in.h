#pragma once

#include <memory>
#include <utility>

namespace plait {

class SplitValues;
class Storage;

/// Says that a storage's values lie in another one, where only an interceptor finds them. Shape
/// rules, views and autograd work on the storage as usual, and code that asks for its memory fails.
class StandIn {
 public:
  /// `refusal` is the message of that failure, a literal.
  StandIn(std::shared_ptr<Storage> values, const char* refusal)
      : values_(std::move(values)), refusal_(refusal) {}
  StandIn(const StandIn&) = delete;
  StandIn& operator=(const StandIn&) = delete;
  virtual ~StandIn() = default;

  const std::shared_ptr<Storage>& values() const { return values_; }
  const char* refusal() const { return refusal_; }
  /// Null unless `values` holds only a part, and other processes the rest.
  virtual const SplitValues* as_split() const { return nullptr; }

 private:
  std::shared_ptr<Storage> values_;
  const char* refusal_;
};

}  // namespace plait
