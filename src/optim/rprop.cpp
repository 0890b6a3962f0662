// Riedmiller and Braun's resilient backpropagation, in the form that takes no step back.

#include "optim/specialized_rules.h"
#include "optim/variants.h"

namespace plait::optim {
namespace {

enum Switch : uint8_t { kMaximize, kCount };
using Passes = Variants<kCount>;

/// The new parameter, the gradient to remember and the new step.
std::vector<Expr> formulas(Passes::Switches on) {
  const Expr param = Expr::input(0);
  Expr grad = Expr::input(1);
  const Expr previous = Expr::input(2);
  Expr step = Expr::input(3);
  const Expr shrink = Expr::input(4);
  const Expr grow = Expr::input(5);
  const Expr least = Expr::input(6);
  const Expr most = Expr::input(7);

  if (on[kMaximize]) grad = -grad;
  const Expr agreement = grad * previous;
  step = step * where(agreement > 0, grow, where(agreement < 0, shrink, 1));
  step = min(max(step, least), most);
  // An element that has jumped over its minimum rests for a step.
  grad = where(agreement < 0, 0, grad);
  return {param - where(grad > 0, step, where(grad < 0, -step, 0)), grad, step};
}

}  // namespace

void UpdateRule<RpropOptions>::check(const RpropOptions& options) {
  check_non_negative(kName, "lr", options.lr);
  const auto [shrink, grow] = options.etas;
  PLAIT_CHECK_AS(ValueError, shrink > 0 && shrink < 1 && grow > 1,
                 "Rprop: expected etas with 0 < etas[0] < 1 < etas[1], but got ({}, {})", shrink,
                 grow);
  const auto [least, most] = options.step_sizes;
  PLAIT_CHECK_AS(ValueError, least >= 0 && least <= most,
                 "Rprop: expected step_sizes that ascend from at least 0, but got ({}, {})", least,
                 most);
}

void UpdateRule<RpropOptions>::update(const Tensor& param, const Tensor& grad,
                                      std::span<Tensor> state, const RpropOptions& options,
                                      const LiveOptions& live) {
  static Passes passes("rprop", formulas);
  Passes::Switches on;
  on[kMaximize] = options.maximize;
  prepare_state(kName, param, state.subspan(1, 1));
  prepare_state(kName, param, state.last(1), options.lr);
  const Number step = number_in(state[0]) + 1;
  passes[on](std::array<Operand, 8>{param, grad, state[1], state[2], live(options.etas[0]),
                                    live(options.etas[1]), live(options.step_sizes[0]),
                                    live(options.step_sizes[1])},
             std::array{param, state[1], state[2]});
  state[0].fill_(step);
}

}  // namespace plait::optim
