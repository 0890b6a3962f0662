// Jordan and others' Muon.

#include <algorithm>

#include "core/autocast_state.h"
#include "optim/specialized_rules.h"
#include "optim/variants.h"
#include "plait/ops/distance.h"
#include "plait/ops/matmul.h"

namespace plait::optim {
namespace {

enum Switch : uint8_t { kNesterov, kCount };
using Passes = Variants<kCount>;

/// The new momentum, and the direction to make orthogonal.
std::vector<Expr> formulas(Passes::Switches on) {
  const Expr old_mean = Expr::input(0);
  const Expr grad = Expr::input(1);
  const Expr momentum = Expr::input(2);
  const Expr rest = Expr::input(3);

  const Expr mean = fma(rest, grad - old_mean, old_mean);
  return {mean, on[kNesterov] ? fma(momentum, mean - grad, grad) : mean};
}

/// Moves the singular values towards 1. It only has to get near, so bfloat16 is exact enough.
Tensor orthogonalized(const Tensor& matrix, const MuonOptions& options, const Number& eps) {
  const AutocastPause in_bfloat16;
  // The smaller of the two Gram matrices serves.
  const bool is_tall = matrix.size(0) > matrix.size(1);
  Tensor wide = is_tall ? matrix.t() : matrix;
  // The Frobenius norm bounds the singular values.
  wide = wide / clamp_min(vector_norm(wide), eps).to(wide.dtype());
  const auto [linear, cubic, quintic] = options.ns_coefficients;
  for (int64_t i = 0; i < options.ns_steps; ++i) {
    const Tensor gram = mm(wide, wide.t());
    wide = addmm(wide, addmm(gram, gram, gram, cubic, quintic), wide, linear);
  }
  return is_tall ? wide.t() : wide;
}

double scale_for(const Tensor& matrix, MuonScale kind) {
  const auto rows = static_cast<double>(matrix.size(0));
  const auto columns = static_cast<double>(matrix.size(1));
  if (kind == MuonScale::MatchRmsAdamW) return 0.2 * std::sqrt(std::max(rows, columns));
  return std::sqrt(kind == MuonScale::Original ? std::max(1.0, rows / columns) : rows / columns);
}

}  // namespace

void UpdateRule<MuonOptions>::check(const MuonOptions& options) {
  check_non_negative(kName, "lr", options.lr);
  check_non_negative(kName, "momentum", options.momentum);
  check_non_negative(kName, "weight_decay", options.weight_decay);
  check_non_negative(kName, "eps", options.eps);
}

void UpdateRule<MuonOptions>::check_param(const Tensor& param) {
  PLAIT_CHECK_AS(ValueError, param.dim() == 2,
                 "Muon: expected only matrices, but got a parameter of shape {}; give the others "
                 "to AdamW",
                 param.shape());
  check_real(kName, param);
}

void UpdateRule<MuonOptions>::update(const Tensor& param, const Tensor& grad,
                                     std::span<Tensor> state, const MuonOptions& options,
                                     const LiveOptions& live) {
  static Passes passes("muon", formulas);
  static const FusedUpdate kMove(
      "muon", std::array{fma(Expr::input(2), Expr::input(1), Expr::input(3) * Expr::input(0))});
  check_param(param);
  PLAIT_CHECK_AS(ValueError, options.ns_steps >= 0 && options.ns_steps < 100,
                 "Muon: expected ns_steps in [0, 100), but got {}", options.ns_steps);
  prepare_state(kName, param, state);
  if (param.numel() == 0) return;

  Passes::Switches on;
  on[kNesterov] = options.nesterov;
  const Number momentum = live(options.momentum);
  const Tensor direction = empty(param.shape(), {DType::BFloat16, param.device()});
  passes[on](std::array<Operand, 4>{state[0], grad, momentum, 1 - momentum},
             std::array{state[0], direction});
  const Number lr = live(options.lr);
  kMove(std::array<Operand, 4>{param, orthogonalized(direction, options, live(options.eps)),
                               -lr * scale_for(param, options.adjust_lr_fn),
                               1 - lr * live(options.weight_decay)},
        std::array{param});
}

}  // namespace plait::optim
