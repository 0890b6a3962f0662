// Polyak and Juditsky's averaged gradient descent, with Bottou's schedule for the rate.

#include "optim/specialized_rules.h"
#include "optim/variants.h"

namespace plait::optim {
namespace {

enum Switch : uint8_t { kMaximize, kDecays, kCount };
using Passes = Variants<kCount>;

/// The new parameter and its new average.
std::vector<Expr> formulas(Passes::Switches on) {
  Expr param = Expr::input(0);
  Expr grad = Expr::input(1);
  const Expr average = Expr::input(2);
  const Expr weight_decay = Expr::input(3);
  const Expr shrinkage = Expr::input(4);
  const Expr minus_rate = Expr::input(5);
  const Expr share = Expr::input(6);

  if (on[kMaximize]) grad = -grad;
  if (on[kDecays]) grad = fma(weight_decay, param, grad);
  param = fma(minus_rate, grad, shrinkage * param);
  return {param, where(share == 1, param, fma(share, param - average, average))};
}

}  // namespace

void UpdateRule<ASGDOptions>::check(const ASGDOptions& options) {
  check_non_negative(kName, "lr", options.lr);
  check_non_negative(kName, "lambd", options.lambd);
  check_non_negative(kName, "alpha", options.alpha);
  check_non_negative(kName, "weight_decay", options.weight_decay);
}

void UpdateRule<ASGDOptions>::update(const Tensor& param, const Tensor& grad,
                                     std::span<Tensor> state, const ASGDOptions& options,
                                     const LiveOptions& live) {
  static Passes passes("asgd", formulas);
  Passes::Switches on;
  on[kMaximize] = options.maximize;
  on[kDecays] = options.weight_decay != 0;
  prepare_state(kName, param, state.last(1));
  const Number step = number_in(state[0]) + 1;
  const Number rate = number_in(state[1], options.lr);
  const Number share = number_in(state[2], 1);
  const Number lambd = live(options.lambd);
  passes[on](std::array<Operand, 7>{param, grad, state[3], live(options.weight_decay),
                                    1 - lambd * rate, -rate, share},
             std::array{param, state[3]});

  const Number lr = live(options.lr);
  const Number averaged = step - live(options.t0);
  state[0].fill_(step);
  state[1].fill_(lr / (1 + lambd * lr * step).to_the(live(options.alpha)));
  state[2].fill_(1 / averaged.choose(1, averaged, 1));
}

}  // namespace plait::optim
