// RMSprop, Adagrad and Adadelta, which divide by the root of past squared gradients.

#include "ops/indexing/used_rows.h"
#include "optim/adaptive_rules.h"
#include "optim/row_update.h"
#include "optim/variants.h"

namespace plait::optim {
namespace {

/// The last two are RMSprop's alone.
enum Switch : uint8_t { kMaximize, kDecays, kMomentum, kCentered, kCount };
using Passes = Variants<kCount>;

Passes::Switches shared_switches(const auto& options) {
  Passes::Switches on;
  on[kMaximize] = options.maximize;
  on[kDecays] = options.weight_decay != 0;
  return on;
}

void check_shared(std::string_view rule, const auto& options) {
  check_non_negative(rule, "lr", options.lr);
  check_non_negative(rule, "eps", options.eps);
  check_non_negative(rule, "weight_decay", options.weight_decay);
}

/// The operands that every pass starts with.
struct Shared {
  Expr param = Expr::input(0);
  Expr grad = Expr::input(1);
  Expr decay = Expr::input(2);
  Expr minus_lr = Expr::input(3);
  Expr eps = Expr::input(4);
  Expr square = Expr::input(5);

  explicit Shared(Passes::Switches on) {
    if (on[kMaximize]) grad = -grad;
    if (on[kDecays]) grad = fma(decay, param, grad);
  }
};

std::vector<Expr> rmsprop(Passes::Switches on) {
  const Shared in(on);
  const Expr alpha = Expr::input(6);
  const Expr one_minus_alpha = Expr::input(7);
  const Expr momentum = Expr::input(8);
  const Expr old_velocity = Expr::input(9);
  const Expr old_mean = Expr::input(10);

  const Expr square = fma(one_minus_alpha * in.grad, in.grad, alpha * in.square);
  const Expr mean = fma(one_minus_alpha, in.grad - old_mean, old_mean);
  Expr step = in.grad / (sqrt(on[kCentered] ? square - mean * mean : square) + in.eps);
  if (on[kMomentum]) step = fma(momentum, old_velocity, step);
  std::vector<Expr> results = {fma(in.minus_lr, step, in.param), square};
  if (on[kMomentum]) results.push_back(step);
  if (on[kCentered]) results.push_back(mean);
  return results;
}

std::vector<Expr> adagrad(Passes::Switches on) {
  const Shared in(on);
  const Expr square = fma(in.grad, in.grad, in.square);
  return {fma(in.minus_lr, in.grad / (sqrt(square) + in.eps), in.param), square};
}

std::vector<Expr> adadelta(Passes::Switches on) {
  const Shared in(on);
  const Expr rho = Expr::input(6);
  const Expr one_minus_rho = Expr::input(7);
  const Expr step_square = Expr::input(8);

  const Expr square = fma(one_minus_rho * in.grad, in.grad, rho * in.square);
  const Expr step = sqrt((step_square + in.eps) / (square + in.eps)) * in.grad;
  return {fma(in.minus_lr, step, in.param), square,
          fma(one_minus_rho * step, step, rho * step_square)};
}

}  // namespace

void UpdateRule<RMSpropOptions>::check(const RMSpropOptions& options) {
  check_shared(kName, options);
  check_non_negative(kName, "alpha", options.alpha);
  check_non_negative(kName, "momentum", options.momentum);
}

void UpdateRule<RMSpropOptions>::update(const Tensor& param, const Tensor& grad,
                                        std::span<Tensor> state, const RMSpropOptions& options,
                                        const LiveOptions& live) {
  static Passes passes("rmsprop", rmsprop);
  Passes::Switches on = shared_switches(options);
  on[kMomentum] = options.momentum > 0;
  on[kCentered] = options.centered;
  TensorList destinations = {param};
  const std::array<bool, 4> is_used = {false, true, on[kMomentum], on[kCentered]};
  for (size_t i = 0; i < state.size(); ++i) {
    if (!is_used[i]) continue;
    prepare_state(kName, param, state.subspan(i, 1));
    destinations.push_back(state[i]);
  }
  const Number step = number_in(state[0]) + 1;
  passes[on](std::array<Operand, 11>{param, grad, live(options.weight_decay), -live(options.lr),
                                     live(options.eps), state[1], live(options.alpha),
                                     1 - live(options.alpha), live(options.momentum),
                                     read_if(is_used[2], state[2]), read_if(is_used[3], state[3])},
             destinations);
  state[0].fill_(step);
}

void UpdateRule<AdagradOptions>::check(const AdagradOptions& options) {
  check_shared(kName, options);
  check_non_negative(kName, "lr_decay", options.lr_decay);
  check_non_negative(kName, "initial_accumulator_value", options.initial_accumulator_value);
}

void UpdateRule<AdagradOptions>::update(const Tensor& param, const Tensor& grad,
                                        std::span<Tensor> state, const AdagradOptions& options,
                                        const LiveOptions& live) {
  static Passes passes("adagrad", adagrad);
  prepare_state(kName, param, state.subspan(1), options.initial_accumulator_value);
  const Number taken = number_in(state[0]);
  const Number lr = live(options.lr) / (1 + taken * live(options.lr_decay));
  const auto step = [&](const Tensor& values, const Tensor& grads, std::span<Tensor> sums) {
    passes[shared_switches(options)](
        std::array<Operand, 6>{values, grads, live(options.weight_decay), -lr, live(options.eps),
                               sums[0]},
        std::array{values, sums[0]});
  };
  // Weight decay also moves the rows that have no gradient.
  if (const Tensor rows = used_rows(grad); rows.defined() && options.weight_decay == 0) {
    update_rows(rows, param, grad, state.last(1), step);
  } else {
    step(param, grad, state.last(1));
  }
  state[0].fill_(taken + 1);
}

void UpdateRule<AdadeltaOptions>::check(const AdadeltaOptions& options) {
  check_shared(kName, options);
  PLAIT_CHECK_AS(ValueError, options.rho >= 0 && options.rho <= 1,
                 "Adadelta: expected rho in [0, 1], but got {}", options.rho);
}

void UpdateRule<AdadeltaOptions>::update(const Tensor& param, const Tensor& grad,
                                         std::span<Tensor> state, const AdadeltaOptions& options,
                                         const LiveOptions& live) {
  static Passes passes("adadelta", adadelta);
  prepare_state(kName, param, state.subspan(1));
  const Number step = number_in(state[0]) + 1;
  passes[shared_switches(options)](
      std::array<Operand, 9>{param, grad, live(options.weight_decay), -live(options.lr),
                             live(options.eps), state[1], live(options.rho), 1 - live(options.rho),
                             state[2]},
      std::array{param, state[1], state[2]});
  state[0].fill_(step);
}

}  // namespace plait::optim
