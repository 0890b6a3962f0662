#include "ops/indexing/used_rows.h"
#include "optim/row_update.h"
#include "optim/rules.h"
#include "optim/variants.h"
#include "plait/ops/creation.h"

namespace plait::optim {
namespace {

enum Switch : uint8_t { kMaximize, kDecays, kMomentum, kFirstStep, kDampened, kNesterov, kCount };
using Passes = Variants<kCount>;

/// The new parameter and, with momentum, the new buffer.
std::vector<Expr> formulas(Passes::Switches on) {
  const Expr param = Expr::input(0);
  Expr grad = Expr::input(1);
  Expr buffer = Expr::input(2);
  const Expr minus_lr = Expr::input(3);
  const Expr weight_decay = Expr::input(4);
  const Expr momentum = Expr::input(5);
  const Expr undampened = Expr::input(6);

  if (on[kMaximize]) grad = -grad;
  if (on[kDecays]) grad = fma(weight_decay, param, grad);
  if (!on[kMomentum]) return {fma(minus_lr, grad, param)};
  buffer = on[kFirstStep] ? grad : fma(momentum, buffer, on[kDampened] ? undampened * grad : grad);
  const Expr direction = on[kNesterov] ? fma(momentum, buffer, grad) : buffer;
  return {fma(minus_lr, direction, param), buffer};
}

}  // namespace

void UpdateRule<SGDOptions>::check(const SGDOptions& options) {
  check_non_negative(kName, "lr", options.lr);
  check_non_negative(kName, "momentum", options.momentum);
  check_non_negative(kName, "weight_decay", options.weight_decay);
  PLAIT_CHECK_AS(ValueError, !options.nesterov || (options.momentum > 0 && options.dampening == 0),
                 "SGD: expected a momentum and no dampening with nesterov, but got momentum={} and "
                 "dampening={}",
                 options.momentum, options.dampening);
}

void UpdateRule<SGDOptions>::update(const Tensor& param, const Tensor& grad,
                                    std::span<Tensor> state, const SGDOptions& options,
                                    const LiveOptions& live) {
  static Passes passes("sgd", formulas);
  check_state(kName, param, state);
  // Momentum and weight decay also move the rows that have no gradient.
  if (const Tensor rows = used_rows(grad);
      rows.defined() && options.momentum == 0 && options.weight_decay == 0) {
    return update_rows(rows, param, grad, {},
                       [&](const Tensor& values, const Tensor& grads, std::span<Tensor> /*none*/) {
                         std::array<Tensor, 1> no_buffer;
                         update(values, grads, no_buffer, options, live);
                       });
  }
  // From zeros, the first step is like every other, so that one graph serves all.
  if (active_tracer() != nullptr && options.momentum != 0 && options.dampening == 0) {
    prepare_state(kName, param, state);
  }
  Passes::Switches on;
  on[kMaximize] = options.maximize;
  on[kDecays] = options.weight_decay != 0;
  on[kMomentum] = options.momentum != 0;
  on[kFirstStep] = on[kMomentum] && !state[0].defined();
  on[kDampened] = options.dampening != 0;
  on[kNesterov] = options.nesterov;

  const Tensor buffer = on[kFirstStep] ? empty_like(param) : state[0];
  const std::array destinations = {param, buffer};
  passes[on](std::array<Operand, 7>{param, grad, read_if(on[kMomentum] && !on[kFirstStep], buffer),
                                    -live(options.lr), live(options.weight_decay),
                                    live(options.momentum), 1 - live(options.dampening)},
             TensorSpan(destinations).first(on[kMomentum] ? 2 : 1));
  state[0] = buffer;
}

}  // namespace plait::optim
