#pragma once

#include <array>
#include <bitset>
#include <cstddef>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/check.h"
#include "core/tracer.h"
#include "ops/pointwise/pointwise.h"
#include "optim/number.h"
#include "plait/ops/complex.h"
#include "plait/ops/creation.h"

namespace plait::optim {

/// The passes of one rule, one for each setting of its switches, so that an option that is off
/// costs no instruction. Each is compiled on first use.
template <size_t kSwitches>
class Variants {
 public:
  using Switches = std::bitset<kSwitches>;
  using Formulas = std::vector<Expr> (*)(Switches);

  Variants(std::string_view name, Formulas formulas) : name_(name), formulas_(formulas) {}

  const FusedUpdate& operator[](Switches switches) {
    Variant& variant = variants_[switches.to_ulong()];
    std::call_once(variant.once, [&] { variant.pass.emplace(name_, formulas_(switches)); });
    return *variant.pass;
  }

 private:
  struct Variant {
    std::once_flag once;
    std::optional<FusedUpdate> pass;
  };

  std::string name_;
  Formulas formulas_;
  std::array<Variant, size_t{1} << kSwitches> variants_;
};

/// The state tensor, or a number in place of one that the pass does not read.
inline Operand read_if(bool is_read, const Tensor& state) {
  return is_read ? Operand(state) : Operand(0);
}

inline void check_non_negative(std::string_view rule, std::string_view name, double value) {
  PLAIT_CHECK_AS(ValueError, value >= 0, "{}: expected a non-negative {}, but got {}", rule, name,
                 value);
}

inline void check_betas(std::string_view rule, const std::array<double, 2>& betas) {
  for (const double beta : betas) {
    PLAIT_CHECK_AS(ValueError, beta >= 0 && beta < 1, "{}: expected betas in [0, 1), but got {}",
                   rule, beta);
  }
}

inline void check_real(std::string_view rule, const Tensor& param) {
  PLAIT_CHECK_AS(ValueError, param.is_floating_point(),
                 "{}: expected real floating-point parameters, but got {}", rule, param.dtype());
}

/// State can come from a file or from the user's code.
inline void check_state(std::string_view rule, const Tensor& param, TensorSpan state) {
  for (const Tensor& tensor : state) {
    PLAIT_CHECK(!tensor.defined() || tensor.shape() == param.shape(),
                "{}: expected state of its parameter's shape {}, but got {}", rule, param.shape(),
                tensor.shape());
  }
}

/// Checks the state tensors that are shaped like `param`, and makes the missing ones. To a trace,
/// those have always been there.
inline void prepare_state(std::string_view rule, const Tensor& param, std::span<Tensor> state,
                          double initial = 0) {
  check_state(rule, param, state);
  for (Tensor& tensor : state) {
    if (tensor.defined()) continue;
    const TracePause made_once;
    const Eagerly whatever_becomes_of_the_step;
    tensor = full_like(param, initial);
    // The two parts of a complex number are stepped as two real ones.
    if (param.is_complex()) imag(tensor).fill_(initial);
  }
}

/// The value of a state tensor that is one number, which is made if it is missing.
inline Number number_in(Tensor& state, double initial = 0) {
  if (!state.defined()) {
    const TracePause made_once;
    const Eagerly read_below;
    state = full({}, initial, {.dtype = promote_types(DType::Float32, get_default_dtype())});
  }
  if (active_tracer() == nullptr) return state.item<double>();
  return Number(state.reshape({}).to(DType::Float64));
}

}  // namespace plait::optim
