// Adamax, NAdam and RAdam, which differ in how they make a step of Adam's two moments.

#include "optim/adaptive_rules.h"
#include "optim/variants.h"

namespace plait::optim {
namespace {

enum Switch : uint8_t {
  kMaximize,
  kDecaysGradient,
  kDecaysParameter,
  kKeepsMaximum,
  kMayBeUnscaled,
  kCount
};
using Passes = Variants<kCount>;

/// The parameter moves by -(of_grad * grad + of_mean * mean) / (scale + eps), where the scale is
/// the root of the second moment, or with kKeepsMaximum that moment itself.
struct Move {
  Passes::Switches on{};
  Number of_grad{};
  Number of_mean{};
  Number eps{};
  /// With kMayBeUnscaled, zero leaves out the division.
  Number is_scaled{};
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
  const Expr is_scaled = Expr::input(11);

  if (on[kMaximize]) grad = -grad;
  if (on[kDecaysGradient]) grad = fma(decay, param, grad);
  if (on[kDecaysParameter]) param = decay * param;
  mean = fma(one_minus_beta1, grad - mean, mean);
  second = on[kKeepsMaximum] ? max(beta2 * second, abs(grad) + eps)
                             : fma(one_minus_beta2 * grad, grad, beta2 * second);
  Expr scale = on[kKeepsMaximum] ? second : sqrt(second) + eps;
  if (on[kMayBeUnscaled]) scale = where(is_scaled, scale, 1);
  return {param - fma(of_grad, grad, of_mean * mean) / scale, mean, second};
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
          const auto& options, const LiveOptions& live, bool decoupled) {
  move.on[kMaximize] = options.maximize;
  move.on[decoupled ? kDecaysParameter : kDecaysGradient] = options.weight_decay != 0;
  const Number weight_decay = live(options.weight_decay);
  const Number beta2 = live(options.betas[1]);
  passes()[move.on](
      std::array<Operand, 12>{param, grad, moments[0], moments[1],
                              decoupled ? 1 - live(options.lr) * weight_decay : weight_decay,
                              1 - live(options.betas[0]), beta2, 1 - beta2, move.of_grad,
                              move.of_mean, move.eps, move.is_scaled},
      std::array{param, moments[0], moments[1]});
}

}  // namespace

void UpdateRule<AdamaxOptions>::check(const AdamaxOptions& options) {
  check_shared(kName, options);
}

void UpdateRule<AdamaxOptions>::update(const Tensor& param, const Tensor& grad,
                                       std::span<Tensor> state, const AdamaxOptions& options,
                                       const LiveOptions& live) {
  prepare_state(kName, param, state.last(2));
  const Number step = number_in(state[0]) + 1;
  Move move = {.of_mean = live(options.lr) / (1 - live(options.betas[0]).to_the(step)),
               .eps = live(options.eps)};
  move.on[kKeepsMaximum] = true;
  take(move, param, grad, state.last(2), options, live, false);
  state[0].fill_(step);
}

void UpdateRule<NAdamOptions>::check(const NAdamOptions& options) {
  check_shared(kName, options);
  check_non_negative(kName, "momentum_decay", options.momentum_decay);
}

void UpdateRule<NAdamOptions>::update(const Tensor& param, const Tensor& grad,
                                      std::span<Tensor> state, const NAdamOptions& options,
                                      const LiveOptions& live) {
  prepare_state(kName, param, state.last(2));
  const Number step = number_in(state[0]) + 1;
  // Dozat's schedule, which warms the momentum up from half of beta1.
  const auto momentum = [&](const Number& at) {
    return live(options.betas[0]) *
           (1 - 0.5 * Number(0.96).to_the(at * live(options.momentum_decay)));
  };
  const Number now = momentum(step);
  const Number next = momentum(step + 1);
  // It is kept in float32, and is rounded as in PyTorch so that both take the same steps.
  const Number product =
      (number_in(state[1], 1).rounded_to_float() * now.rounded_to_float()).rounded_to_float();
  const Number root_correction = (1 - live(options.betas[1]).to_the(step)).root();
  const Number rate = live(options.lr) * root_correction;
  const Move move = {.of_grad = rate * (1 - now) / (1 - product),
                     .of_mean = rate * next / (1 - product * next),
                     .eps = live(options.eps) * root_correction};
  take(move, param, grad, state.last(2), options, live, options.decoupled_weight_decay);
  state[0].fill_(step);
  state[1].fill_(product);
}

void UpdateRule<RAdamOptions>::check(const RAdamOptions& options) { check_shared(kName, options); }

void UpdateRule<RAdamOptions>::update(const Tensor& param, const Tensor& grad,
                                      std::span<Tensor> state, const RAdamOptions& options,
                                      const LiveOptions& live) {
  constexpr double kLeastTrustedWindow = 5;
  prepare_state(kName, param, state.last(2));
  const Number step = number_in(state[0]) + 1;
  const Number beta2 = live(options.betas[1]);
  const Number correction = 1 - beta2.to_the(step);
  // How many gradients the second moment averages, in the limit and now.
  const Number limit = 2 / (1 - beta2) - 1;
  const Number window = limit - 2 * step * beta2.to_the(step) / correction;
  const Number rectification =
      (correction * (window - 4) * (window - 2) * limit / ((limit - 4) * (limit - 2) * window))
          .root();
  Move move = {.of_mean = live(options.lr) / (1 - live(options.betas[0]).to_the(step)) *
                          window.choose(kLeastTrustedWindow, rectification, 1),
               .eps = live(options.eps),
               .is_scaled = window.choose(kLeastTrustedWindow, 1, 0)};
  move.on[kMayBeUnscaled] = true;
  take(move, param, grad, state.last(2), options, live, options.decoupled_weight_decay);
  state[0].fill_(step);
}

}  // namespace plait::optim
