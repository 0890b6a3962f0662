// Shazeer and Stern's Adafactor. Neither the second moment of a matrix nor its update is stored.

#include <limits>

#include "core/dispatch.h"
#include "optim/specialized_rules.h"
#include "optim/variants.h"

namespace plait::optim {
namespace {

double epsilon_of(DType dtype) {
  if (dtype == DType::Float16) return 0x1p-10;
  if (dtype == DType::BFloat16) return 0x1p-7;
  return dtype == DType::Float64 ? std::numeric_limits<double>::epsilon()
                                 : std::numeric_limits<float>::epsilon();
}

/// The gradient over the root of a second moment, which is the product of two factors.
Expr scaled(const Expr& grad, const Expr& rows, const Expr& columns, const Expr& least) {
  return grad / max(sqrt(rows * columns), least);
}

DimSet last_dims(const Tensor& tensor, int64_t from, int64_t to) {
  DimSet dims;
  for (int64_t dim = tensor.dim() - from; dim < tensor.dim() - to; ++dim) dims.insert(dim);
  return dims;
}

Tensor sum_of_squares(const Tensor& tensor, DimSet dims) {
  static const Pointwise kSquare("adafactor", Rule::First, 1,
                                 [](const Variables& v) { return Formula{v.in[0] * v.in[0]}; });
  return kSquare.sum({tensor}, dims);
}

/// Moves `moment` by `share` of the way to `squares / count`.
void blend(const Tensor& moment, const Tensor& squares, int64_t count, const Number& share) {
  static const FusedUpdate kBlend(
      "adafactor", std::array{fma(Expr::input(3), Expr::input(1) / Expr::input(2) - Expr::input(0),
                                  Expr::input(0))});
  kBlend(std::array<Operand, 4>{moment, squares, static_cast<double>(count), share},
         std::array{moment});
}

/// Checks a factor of the second moment, or makes it.
void prepare_factor(const char* name, const Tensor& param, Tensor& factor) {
  const Dims shape = state_shape(name, param);
  if (!factor.defined()) {
    const TracePause made_once;
    const Eagerly whatever_becomes_of_the_step;
    factor = zeros(shape, param.options());
  }
  PLAIT_CHECK(factor.shape() == shape, "Adafactor: expected {} of shape {}, but got {}", name,
              shape, factor.shape());
}

/// The inputs are those of `scaled`, from 1 on.
Expr new_param() {
  const Expr param = Expr::input(0);
  const Expr update = scaled(Expr::input(1), Expr::input(2), Expr::input(3), Expr::input(4));
  const Expr step = Expr::input(5);
  const Expr decay = Expr::input(6);
  return fma(step, update, decay * param);
}

}  // namespace

void UpdateRule<AdafactorOptions>::check(const AdafactorOptions& options) {
  check_non_negative(kName, "lr", options.lr);
  check_non_negative(kName, "eps", options.eps.first.value_or(0));
  check_non_negative(kName, "eps", options.eps.second);
  check_non_negative(kName, "weight_decay", options.weight_decay);
  PLAIT_CHECK_AS(ValueError, options.beta2_decay <= 0,
                 "Adafactor: expected a beta2_decay of at most 0, but got {}", options.beta2_decay);
  PLAIT_CHECK_AS(ValueError, options.d >= 1, "Adafactor: expected a d of at least 1, but got {}",
                 options.d);
}

void UpdateRule<AdafactorOptions>::check_param(const Tensor& param) { check_real(kName, param); }

void UpdateRule<AdafactorOptions>::update(const Tensor& param, const Tensor& grad,
                                          std::span<Tensor> state, const AdafactorOptions& options,
                                          const LiveOptions& live) {
  static const Pointwise kSquaredUpdate("adafactor", Rule::First, 4, [](const Variables& v) {
    const Expr update = scaled(v.in[0], v.in[1], v.in[2], v.in[3]);
    return Formula{update * update};
  });
  // The signed step, from the sums of squares of the parameter and of the update.
  static const Pointwise kStep("adafactor", Rule::First, 6, [](const Variables& v) {
    const Expr &count = v.in[2], &rate = v.in[3], &least = v.in[4], &threshold = v.in[5];
    return Formula{rate * max(least, sqrt(v.in[0] / count)) /
                   max(1, sqrt(v.in[1] / count) / threshold)};
  });
  static const FusedUpdate kMove("adafactor", std::array{new_param()});

  check_param(param);
  const bool is_factored = param.dim() > 1;
  if (is_factored) {
    prepare_factor(kStateNames[1], param, state[1]);
    prepare_factor(kStateNames[2], param, state[2]);
  } else {
    prepare_state(kName, param, state.last(1));
  }
  const Number step = number_in(state[0]) + 1;
  if (param.numel() == 0) {
    state[0].fill_(step);
    return;
  }
  const DType dtype = compute_dtype(param.dtype());
  const Tensor wide = grad.to(dtype);
  const Number share = step.to_the(live(options.beta2_decay));
  const Number least = options.eps.first ? live(*options.eps.first) : epsilon_of(param.dtype());

  Tensor rows = state[3];
  if (is_factored) {
    blend(state[1], sum_of_squares(wide, last_dims(param, 1, 0)), param.size(-1), share);
    blend(state[2], sum_of_squares(wide, last_dims(param, 2, 1)), param.size(-2), share);
    rows = state[1].to(dtype);
    rows = rows / clamp_min(rows.mean(-2, true), least);
  } else {
    blend(rows, wide * wide, 1, share);
  }
  const Operand columns = is_factored ? Operand(state[2]) : Operand(1);

  const Number lr = live(options.lr);
  const Number limit = 1 / step.root();
  const Number rate = (lr - limit).choose(0, limit, lr);
  const DimSet all = last_dims(param, param.dim(), 0);
  const Tensor move = kStep({sum_of_squares(param.to(dtype), all),
                             kSquaredUpdate.sum({wide, rows, columns, least}, all),
                             static_cast<double>(param.numel()), options.maximize ? rate : -rate,
                             live(options.eps.second), live(options.d)});
  kMove(std::array<Operand, 7>{param, grad, rows, columns, least, move,
                               1 - lr * live(options.weight_decay)},
        std::array{param});
  state[0].fill_(step);
}

}  // namespace plait::optim
