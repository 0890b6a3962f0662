#include "optim/rules.h"
#include "optim/variants.h"

namespace plait::optim {
namespace {

enum Switch : uint8_t { kMaximize, kDecaysGradient, kDecaysParameter, kAmsgrad, kCount };
using Passes = Variants<kCount>;

/// The new parameter, the two moments and, with amsgrad, the largest second moment.
std::vector<Expr> formulas(Passes::Switches on) {
  Expr param = Expr::input(0);
  Expr grad = Expr::input(1);
  Expr mean = Expr::input(2);
  Expr square = Expr::input(3);
  Expr peak = Expr::input(4);
  const Expr minus_step_size = Expr::input(5);
  const Expr decay = Expr::input(6);
  const Expr one_minus_beta1 = Expr::input(7);
  const Expr beta2 = Expr::input(8);
  const Expr one_minus_beta2 = Expr::input(9);
  const Expr eps = Expr::input(10);

  if (on[kMaximize]) grad = -grad;
  if (on[kDecaysGradient]) grad = fma(decay, param, grad);
  if (on[kDecaysParameter]) param = decay * param;
  mean = fma(one_minus_beta1, grad - mean, mean);
  square = fma(one_minus_beta2 * grad, grad, beta2 * square);
  peak = on[kAmsgrad] ? max(peak, square) : square;
  param = fma(minus_step_size, mean / (sqrt(peak) + eps), param);
  if (on[kAmsgrad]) return {param, mean, square, peak};
  return {param, mean, square};
}

void take_step(const Tensor& param, const Tensor& grad, std::span<Tensor> state,
               const auto& options, const LiveOptions& live, bool decoupled) {
  static Passes passes("adam", formulas);
  Passes::Switches on;
  on[kMaximize] = options.maximize;
  on[decoupled ? kDecaysParameter : kDecaysGradient] = options.weight_decay != 0;
  on[kAmsgrad] = options.amsgrad;

  Tensor& count = state[0];
  const std::span<Tensor> moments = state.subspan(1, options.amsgrad ? 3 : 2);
  prepare_state(UpdateRule<AdamOptions>::kName, param, moments);

  const Number lr = live(options.lr);
  const Number beta1 = live(options.betas[0]);
  const Number beta2 = live(options.betas[1]);
  const Number weight_decay = live(options.weight_decay);
  const Number decay = on[kDecaysParameter] ? 1 - lr * weight_decay : weight_decay;
  const Number step = number_in(count) + 1;
  // Scaling the step size and eps by the second moment's correction saves a division per element.
  const Number root_correction = (1 - beta2.to_the(step)).root();
  const Number step_size = lr * root_correction / (1 - beta1.to_the(step));

  const std::array destinations = {param, state[1], state[2], state[3]};
  passes[on](
      std::array<Operand, 11>{param, grad, state[1], state[2], read_if(options.amsgrad, state[3]),
                              -step_size, decay, 1 - beta1, beta2, 1 - beta2,
                              live(options.eps) * root_correction},
      TensorSpan(destinations).first(1 + moments.size()));
  count.fill_(step);
}

}  // namespace

void UpdateRule<AdamOptions>::check(const AdamOptions& options) {
  check_non_negative(kName, "lr", options.lr);
  check_non_negative(kName, "eps", options.eps);
  check_non_negative(kName, "weight_decay", options.weight_decay);
  check_betas(kName, options.betas);
}

void UpdateRule<AdamOptions>::update(const Tensor& param, const Tensor& grad,
                                     std::span<Tensor> state, const AdamOptions& options,
                                     const LiveOptions& live) {
  take_step(param, grad, state, options, live, options.decoupled_weight_decay);
}

void UpdateRule<AdamWOptions>::update(const Tensor& param, const Tensor& grad,
                                      std::span<Tensor> state, const AdamWOptions& options,
                                      const LiveOptions& live) {
  take_step(param, grad, state, options, live, true);
}

}  // namespace plait::optim
