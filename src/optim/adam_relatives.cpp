// Adamax, NAdam and RAdam, which differ in how they make a step of Adam's two moments.

#include <cmath>

#include "optim/adaptive_rules.h"
#include "optim/variants.h"

namespace plait::optim {
namespace {

enum Switch : uint8_t {
  kMaximize,
  kDecaysGradient,
  kDecaysParameter,
  kKeepsMaximum,
  kUnscaled,
  kCount
};
using Passes = Variants<kCount>;

/// The parameter moves by -(of_grad * grad + of_mean * mean) / (scale + eps), where the scale is
/// the root of the second moment, or with kKeepsMaximum that moment itself.
struct Move {
  Passes::Switches on{};
  double of_grad = 0;
  double of_mean = 0;
  double eps = 0;
};

std::vector<Expr> formulas(Passes::Switches on) {
  Expr param = Expr::input(0);
  Expr grad = Expr::input(1);
  Expr mean = Expr::input(2);
  Expr second = Expr::input(3);
  const Expr decay = Expr::input(4);
  const Expr one_minus_beta1 = Expr::input(5);
  const Expr beta2 = Expr::input(6);
  const Expr one_minus_beta2 = Expr::input(7);
  const Expr of_grad = Expr::input(8);
  const Expr of_mean = Expr::input(9);
  const Expr eps = Expr::input(10);

  if (on[kMaximize]) grad = -grad;
  if (on[kDecaysGradient]) grad = fma(decay, param, grad);
  if (on[kDecaysParameter]) param = decay * param;
  mean = fma(one_minus_beta1, grad - mean, mean);
  second = on[kKeepsMaximum] ? max(beta2 * second, abs(grad) + eps)
                             : fma(one_minus_beta2 * grad, grad, beta2 * second);
  Expr step = fma(of_grad, grad, of_mean * mean);
  if (!on[kUnscaled]) step = step / (on[kKeepsMaximum] ? second : sqrt(second) + eps);
  return {param - step, mean, second};
}

void check_shared(std::string_view rule, const auto& options) {
  check_non_negative(rule, "lr", options.lr);
  check_non_negative(rule, "eps", options.eps);
  check_non_negative(rule, "weight_decay", options.weight_decay);
  check_betas(rule, options.betas);
}

Passes& passes() {
  static Passes variants("adam", formulas);
  return variants;
}

void take(Move move, const Tensor& param, const Tensor& grad, std::span<Tensor> moments,
          const auto& options, bool decoupled) {
  move.on[kMaximize] = options.maximize;
  move.on[decoupled ? kDecaysParameter : kDecaysGradient] = options.weight_decay != 0;
  const double decay = decoupled ? 1 - options.lr * options.weight_decay : options.weight_decay;
  const auto [beta1, beta2] = options.betas;
  const std::array<Operand, 11> operands = {param,        grad,         moments[0], moments[1],
                                            decay,        1 - beta1,    beta2,      1 - beta2,
                                            move.of_grad, move.of_mean, move.eps};
  passes()[move.on](operands, std::array{param, moments[0], moments[1]});
}

}  // namespace

void UpdateRule<AdamaxOptions>::check(const AdamaxOptions& options) {
  check_shared(kName, options);
}

void UpdateRule<AdamaxOptions>::update(const Tensor& param, const Tensor& grad,
                                       std::span<Tensor> state, const AdamaxOptions& options) {
  prepare_state(kName, param, state.last(2));
  const double step = number_in(state[0]) + 1;
  Move move = {.of_mean = options.lr / (1 - std::pow(options.betas[0], step)), .eps = options.eps};
  move.on[kKeepsMaximum] = true;
  take(move, param, grad, state.last(2), options, false);
  state[0].fill_(step);
}

void UpdateRule<NAdamOptions>::check(const NAdamOptions& options) {
  check_shared(kName, options);
  check_non_negative(kName, "momentum_decay", options.momentum_decay);
}

void UpdateRule<NAdamOptions>::update(const Tensor& param, const Tensor& grad,
                                      std::span<Tensor> state, const NAdamOptions& options) {
  prepare_state(kName, param, state.last(2));
  const double step = number_in(state[0]) + 1;
  // Dozat's schedule, which warms the momentum up from half of beta1.
  const auto momentum = [&](double at) {
    return options.betas[0] * (1 - 0.5 * std::pow(0.96, at * options.momentum_decay));
  };
  // It is kept in float32, and is rounded as in PyTorch so that both take the same steps.
  const double product =
      static_cast<float>(number_in(state[1], 1)) * static_cast<float>(momentum(step));
  const double next = momentum(step + 1);
  const double root_correction = std::sqrt(1 - std::pow(options.betas[1], step));
  const double rate = options.lr * root_correction;
  const Move move = {.of_grad = rate * (1 - momentum(step)) / (1 - product),
                     .of_mean = rate * next / (1 - product * next),
                     .eps = options.eps * root_correction};
  take(move, param, grad, state.last(2), options, options.decoupled_weight_decay);
  state[0].fill_(step);
  state[1].fill_(product);
}

void UpdateRule<RAdamOptions>::check(const RAdamOptions& options) { check_shared(kName, options); }

void UpdateRule<RAdamOptions>::update(const Tensor& param, const Tensor& grad,
                                      std::span<Tensor> state, const RAdamOptions& options) {
  constexpr double kLeastTrustedWindow = 5;
  prepare_state(kName, param, state.last(2));
  const double step = number_in(state[0]) + 1;
  const auto [beta1, beta2] = options.betas;
  const double correction = 1 - std::pow(beta2, step);
  // How many gradients the second moment averages, in the limit and now.
  const double limit = 2 / (1 - beta2) - 1;
  const double window = limit - 2 * step * std::pow(beta2, step) / correction;
  Move move = {.of_mean = options.lr / (1 - std::pow(beta1, step)), .eps = options.eps};
  move.on[kUnscaled] = window <= kLeastTrustedWindow;
  if (!move.on[kUnscaled]) {
    move.of_mean *= std::sqrt(correction * (window - 4) * (window - 2) * limit /
                              ((limit - 4) * (limit - 2) * window));
  }
  take(move, param, grad, state.last(2), options, options.decoupled_weight_decay);
  state[0].fill_(step);
}

}  // namespace plait::optim
