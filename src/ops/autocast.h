#pragma once

// An op's row names its rule, and tools/schema writes the function that applies it. The rules
// cannot be applied in `apply`, since most of their ops are composite, and check dtypes before
// that.

#include <initializer_list>
#include <optional>
#include <string_view>

#include "core/autocast_state.h"

namespace plait {

/// What autocast does to an op's floating-point tensors. float64 ones are always left alone.
enum class AutocastRule : uint8_t {
  /// Casts them to its half type. Under the first three rules, the op then runs without autocast.
  Half,
  Float32,
  Float32OnCpu,
  /// An op that takes a `dtype` gets that set instead, unless it is given.
  Float32OnAccelerators,
  /// Casts them to float32 if they mix that with a half type.
  PromoteOnAccelerators,
};

inline bool is_autocasting() {
  const AutocastState& state = current_autocast();
  return state.enabled || state.accelerator;
}

/// Casts the operands of one call, and lives until that has returned.
class AutocastCall {
 public:
  /// An Operand does not own its tensor, so this does.
  struct CastOperand {
    Tensor tensor;
    Operand number;

    operator Operand() const { return tensor.defined() ? Operand(tensor) : number; }
  };

  AutocastCall(AutocastRule rule, std::initializer_list<Operand> operands);

  /// An undefined tensor is allowed.
  Tensor operator()(const Tensor& tensor) const;
  CastOperand operator()(const Operand& operand) const;
  /// The dtype that `input` would be cast to, if any.
  std::optional<DType> dtype_for(const Tensor& input) const;

 private:
  AutocastRule rule_;
  AutocastState state_;
  bool applies_ = true;
  std::optional<AutocastPause> pause_;
};

/// Float32OnAccelerators, for the row of the pointwise table that has this name.
bool autocast_widens(std::string_view pointwise_op, const Tensor& input);

}  // namespace plait
