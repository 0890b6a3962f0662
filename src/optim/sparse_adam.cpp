#include "ops/indexing/used_rows.h"
#include "optim/row_update.h"
#include "optim/specialized_rules.h"
#include "optim/variants.h"
#include "plait/ops/reduction.h"

namespace plait::optim {
namespace {

/// The new parameter and the two moments.
std::vector<Expr> formulas() {
  const Expr param = Expr::input(0);
  const Expr grad = Expr::input(1) * Expr::input(4);
  Expr mean = Expr::input(2);
  Expr square = Expr::input(3);
  const Expr minus_step_size = Expr::input(5);
  const Expr one_minus_beta1 = Expr::input(6);
  const Expr one_minus_beta2 = Expr::input(7);
  const Expr eps = Expr::input(8);

  mean = fma(one_minus_beta1, grad - mean, mean);
  square = fma(one_minus_beta2, grad * grad - square, square);
  return {fma(minus_step_size, mean / (sqrt(square) + eps), param), mean, square};
}

Tensor rows_to_update(const Tensor& grad) {
  if (Tensor rows = used_rows(grad); rows.defined()) return rows;
  const Eagerly without_a_graph;
  const Tensor is_used = grad != 0;
  return nonzero(grad.dim() == 1 ? is_used : any(is_used.flatten(1), 1)).flatten();
}

}  // namespace

void UpdateRule<SparseAdamOptions>::check(const SparseAdamOptions& options) {
  PLAIT_CHECK_AS(ValueError, options.lr > 0 && options.eps > 0,
                 "SparseAdam: expected a positive lr and eps, but got {} and {}", options.lr,
                 options.eps);
  check_betas(kName, options.betas);
}

void UpdateRule<SparseAdamOptions>::check_param(const Tensor& param) {
  PLAIT_CHECK_AS(ValueError, param.dim() > 0,
                 "SparseAdam: expected parameters with rows, but got one without dimensions");
  check_real(kName, param);
}

void UpdateRule<SparseAdamOptions>::update(const Tensor& param, const Tensor& grad,
                                           std::span<Tensor> state,
                                           const SparseAdamOptions& options,
                                           const LiveOptions& /*live*/) {
  static const FusedUpdate kPass("sparse_adam", formulas());
  interrupt_trace("steps SparseAdam, whose rows depend on values");
  check_param(param);
  prepare_state(kName, param, state.last(2));
  const Number step = number_in(state[0]) + 1;
  const auto [beta1, beta2] = options.betas;
  const Number step_size =
      options.lr * (1 - Number(beta2).to_the(step)).root() / (1 - Number(beta1).to_the(step));
  const std::array<double, 2> rests = {1 - beta1, 1 - beta2};
  update_rows(rows_to_update(grad), param, grad, state.last(2),
              [&](const Tensor& values, const Tensor& grads, std::span<Tensor> moments) {
                kPass(std::array<Operand, 9>{values, grads, moments[0], moments[1],
                                             options.maximize ? -1 : 1, -step_size, rests[0],
                                             rests[1], options.eps},
                      std::array{values, moments[0], moments[1]});
              });
  state[0].fill_(step);
}

}  // namespace plait::optim
