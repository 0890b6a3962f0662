#pragma once

#include <cmath>
#include <utility>

#include "plait/ops/pointwise.h"
#include "plait/tensor.h"

namespace plait::optim {

/// A double that differs from step to step. In a trace it is a 0-d float64 tensor, so that the
/// graph computes it anew each time.
class Number {
 public:
  Number(double value = 0) : value_(value) {}
  explicit Number(Tensor tensor) : tensor_(std::move(tensor)) {}

  /// Valid while this lives.
  operator Operand() const { return is_traced() ? Operand(tensor_) : Operand(value_); }

  friend Number operator+(const Number& a, const Number& b) {
    return a.is_traced() || b.is_traced() ? Number(add(a, b)) : a.value_ + b.value_;
  }
  friend Number operator-(const Number& a, const Number& b) {
    return a.is_traced() || b.is_traced() ? Number(sub(a, b)) : a.value_ - b.value_;
  }
  friend Number operator*(const Number& a, const Number& b) {
    return a.is_traced() || b.is_traced() ? Number(mul(a, b)) : a.value_ * b.value_;
  }
  friend Number operator/(const Number& a, const Number& b) {
    return a.is_traced() || b.is_traced() ? Number(true_divide(a, b)) : a.value_ / b.value_;
  }
  Number operator-() const { return is_traced() ? Number(neg(tensor_)) : -value_; }

  Number to_the(const Number& exponent) const {
    return is_traced() || exponent.is_traced() ? Number(plait::pow(*this, exponent))
                                               : std::pow(value_, exponent.value_);
  }
  Number root() const { return is_traced() ? Number(plait::sqrt(tensor_)) : std::sqrt(value_); }
  Number rounded_to_float() const {
    return is_traced() ? Number(tensor_.to(DType::Float32).to(DType::Float64))
                       : static_cast<float>(value_);
  }
  /// `above` if this exceeds `limit`, and otherwise `rest`.
  Number choose(double limit, const Number& above, const Number& rest) const {
    if (!is_traced()) return value_ > limit ? above : rest;
    return Number(where(tensor_ > limit, above, rest).to(DType::Float64));
  }

 private:
  bool is_traced() const { return tensor_.defined(); }

  double value_ = 0;
  Tensor tensor_;
};

}  // namespace plait::optim
