#pragma once

#include <initializer_list>
#include <string_view>

#include "core/autocast_state.h"

namespace plait {

/// Casts the operands of an op as autocast asks. An op that is on one of its lists begins:
///
///     if (const AutocastOp cast{"mm"}) return mm(cast(input), cast(mat2));
///
/// Autocast is off while this object lives, so the inner call runs the op itself. The lists cannot
/// be applied in `apply`, since most of their ops are composite, and check dtypes before that.
class AutocastOp {
 public:
  explicit AutocastOp(std::string_view op) : op_(op) {}

  explicit operator bool() const { return pause_.was_enabled(); }

  /// An undefined tensor is allowed.
  Tensor operator()(const Tensor& tensor) const;

  /// A copy of an op's options with these tensors cast: `cast(options, &LossOptions::weight)`.
  template <typename Options, typename... Member>
  Options operator()(Options options, Member... members) const requires(sizeof...(members) > 0) {
    ((options.*members = (*this)(options.*members)), ...);
    return options;
  }

 private:
  std::string_view op_;
  AutocastPause pause_;
};

/// Whether autocast has this op take `input` in float32, as it does only on accelerators.
bool autocast_widens(std::string_view op, const Tensor& input);

/// Whether these mix float32 with a half type under an accelerator's autocast. The ops that need
/// one dtype, and that PyTorch's lists for CUDA promote, then take them all in float32.
bool autocast_promotes(std::initializer_list<Tensor> operands);

inline Tensor autocast_widened(std::string_view op, const Tensor& input) {
  return input.defined() && autocast_widens(op, input) ? input.to(DType::Float32) : input;
}

}  // namespace plait
