#pragma once

#include <memory>

namespace plait {

/// For plait's own use. Through this member, graphs that read an object notice when it
/// is moved from, assigned to or destroyed.
class Lifeline {
 public:
  Lifeline() = default;
  Lifeline(const Lifeline& /*other*/) {}
  Lifeline(Lifeline&& other) noexcept { other.cut(); }
  // NOLINTNEXTLINE(bugprone-unhandled-self-assignment,cert-oop54-cpp): cutting is always safe
  Lifeline& operator=(const Lifeline& /*other*/) {
    cut();
    return *this;
  }
  Lifeline& operator=(Lifeline&& other) noexcept {
    cut();
    other.cut();
    return *this;
  }
  ~Lifeline() = default;

  /// Lives until the next `cut`.
  const std::shared_ptr<void>& token() const {
    if (!token_) token_ = std::make_shared<char>();
    return token_;
  }
  void cut() noexcept { token_.reset(); }

 private:
  mutable std::shared_ptr<void> token_;
};

}  // namespace plait
