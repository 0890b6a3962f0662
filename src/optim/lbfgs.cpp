// Algorithms 7.4 and 7.5 of Nocedal and Wright's "Numerical Optimization".

#include "optim/lbfgs.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "core/host.h"
#include "optim/line_search.h"
#include "optim/restoring.h"
#include "optim/variants.h"
#include "plait/grad_mode.h"
#include "plait/ops/complex.h"
#include "plait/ops/join.h"
#include "plait/ops/matmul.h"

namespace plait::optim {
namespace {

/// An iteration that shows less curvature would make the estimate of the Hessian nearly singular.
constexpr double kLeastCurvature = 1e-10;

Tensor as_reals(const Tensor& tensor) {
  return tensor.is_complex() ? view_as_real(tensor) : tensor;
}

/// The parameters as one vector of real numbers.
class Flat {
 public:
  explicit Flat(std::span<const Tensor> params) : params_(params) {
    PLAIT_CHECK_AS(ValueError, !params.empty(), "LBFGS: expected parameters, but got none");
    for (const Tensor& param : params) {
      PLAIT_CHECK(param.device() == params[0].device(),
                  "LBFGS: expected all parameters on one device, but got {} and {}",
                  params[0].device(), param.device());
      const Tensor reals = as_reals(param.detach());
      size_ += reals.numel();
      dtype_ = promote_types(dtype_, reals.dtype());
    }
  }

  int64_t size() const { return size_; }
  TensorOptions options() const { return {dtype_, params_[0].device()}; }

  Tensor values() const {
    return joined([](const Tensor& param) { return param; });
  }
  Tensor gradient() const {
    return joined([](const Tensor& param) {
      const Tensor grad = param.grad();
      return grad.defined() ? grad : zeros_like(param);
    });
  }
  void assign(const Tensor& values) const {
    int64_t start = 0;
    for (const Tensor& param : params_) {
      const Tensor reals = as_reals(param);
      reals.copy_(values.narrow(0, start, reals.numel()).view(reals.shape()));
      start += reals.numel();
    }
  }

 private:
  Tensor joined(FunctionRef<Tensor(const Tensor&)> part) const {
    std::vector<Tensor> parts;
    for (const Tensor& param : params_) parts.push_back(as_reals(part(param)).flatten().to(dtype_));
    return cat(parts);
  }

  std::span<const Tensor> params_;
  int64_t size_ = 0;
  /// Half types could not hold the differences between gradients.
  DType dtype_ = DType::Float32;
};

double largest(const Tensor& vector) {
  return vector.numel() == 0 ? 0 : vector.abs().amax().item<double>();
}

/// Adds what the last iteration has shown, now that the gradient at its end is known.
void remember(LBFGSState& state, const Tensor& gradient, int64_t history_size) {
  if (state.direction.defined()) {
    const Tensor move = state.direction * state.step;
    const Tensor change = gradient - state.gradient;
    const Tensor curvature = dot(move, change);
    if (const auto value = curvature.item<double>(); value > kLeastCurvature) {
      state.history.push_back({move, change, reciprocal(curvature)});
      state.scale = value / dot(change, change).item<double>();
    }
  }
  while (std::ssize(state.history) > history_size) state.history.pop_front();
}

/// The estimate of the inverse Hessian, times minus the gradient. It reads no value, so a device
/// never has to wait for the host.
Tensor descent_direction(const LBFGSState& state, const Tensor& gradient) {
  static const Pointwise kAddMultiple("lbfgs", Rule::First, 5, [](const Variables& v) {
    return Formula{fma(v.in[1], (v.in[2] - v.in[3]) * v.in[4], v.in[0])};
  });
  Tensor direction = -gradient;
  std::vector<Tensor> overlaps(state.history.size());
  for (size_t i = overlaps.size(); i-- > 0;) {
    const auto& [move, change, rho] = state.history[i];
    overlaps[i] = dot(move, direction);
    kAddMultiple.in_place({direction, change, 0, overlaps[i], rho});
  }
  direction *= state.scale;
  for (size_t i = 0; i < overlaps.size(); ++i) {
    const auto& [move, change, rho] = state.history[i];
    kAddMultiple.in_place({direction, move, overlaps[i], dot(change, direction), rho});
  }
  return direction;
}

/// One call of `step`.
class Run {
 public:
  Run(std::span<const Tensor> params, const LBFGSOptions& options, LBFGSState& state,
      FunctionRef<double()> closure)
      : options_(options),
        state_(state),
        closure_(closure),
        flat_(params),
        evaluations_left_(options.max_eval.value_or(options.max_iter + options.max_iter / 4)) {}

  void operator()() {
    here_ = evaluate();
    if (largest(here_.gradient) <= options_.tolerance_grad) return;
    for (int64_t left = options_.max_iter; left > 0; --left) {
      host().check_interrupt();
      const double first_step = choose_direction();
      // This also ends a run whose gradient is NaN, before that reaches the parameters.
      if (!(here_.slope < -options_.tolerance_change)) return;
      const double reach = largest(state_.direction);
      const Tensor start = flat_.values();
      if (options_.line_search_fn == LineSearch::StrongWolfe) {
        search(start, first_step, reach);
      } else {
        move(start, first_step);
        state_.step = first_step;
        // The next `step` begins with an evaluation anyway.
        if (left > 1) here_ = evaluate();
      }
      if (evaluations_left_ <= 0 || largest(here_.gradient) <= options_.tolerance_grad ||
          reach * state_.step <= options_.tolerance_change ||
          std::abs(here_.loss - state_.loss) < options_.tolerance_change) {
        return;
      }
    }
  }

 private:
  LinePoint evaluate() {
    LinePoint point;
    {
      const GradMode with_gradients(true);
      set_lazy_mode(callers_mode_);
      const std::shared_ptr<void> eager_again(nullptr, [](void* /*none*/) { set_lazy_mode({}); });
      point.loss = closure_();
    }
    --evaluations_left_;
    ++state_.evaluations;
    point.gradient = flat_.gradient();
    if (options_.maximize) {
      point.loss = -point.loss;
      point.gradient.neg_();
    }
    return point;
  }

  /// Begins an iteration, and returns the step to try.
  double choose_direction() {
    const bool is_first = !state_.direction.defined();
    remember(state_, here_.gradient, options_.history_size);
    state_.direction = descent_direction(state_, here_.gradient);
    state_.gradient = here_.gradient;
    state_.loss = here_.loss;
    state_.step = here_.step = 0;
    ++state_.iterations;
    here_.slope = dot(here_.gradient, state_.direction).item<double>();
    if (!is_first) return options_.lr;
    // Nothing is known of the scale yet, so no parameter moves by more than the rate.
    return options_.lr * std::min(1.0, 1 / here_.gradient.abs().sum().item<double>());
  }

  void move(const Tensor& start, double step) const {
    flat_.assign(step == 0 ? start : add(start, state_.direction, step));
  }

  void search(const Tensor& start, double first_step, double reach) {
    const SearchLimits limits{evaluations_left_, options_.tolerance_change / reach};
    double tried = 0;
    try {
      here_ = search_strong_wolfe(here_, first_step, limits, [&](double step) {
        move(start, tried = step);
        LinePoint point = evaluate();
        point.step = step;
        point.slope = dot(point.gradient, state_.direction).item<double>();
        return point;
      });
    } catch (...) {
      move(start, 0);
      throw;
    }
    if (here_.step != tried) move(start, here_.step);
    state_.step = here_.step;
    // The same history would only point the same way again.
    if (here_.step == 0) state_.history.clear();
  }

  const LBFGSOptions& options_;
  LBFGSState& state_;
  FunctionRef<double()> closure_;
  /// Only the closure is deferred. The rest reads a value after every few ops.
  Lazy::Mode callers_mode_ = lazy_mode();
  Eagerly eagerly_;
  NoGrad no_grad_;
  Flat flat_;
  int64_t evaluations_left_;
  LinePoint here_;
};

Tensor saved_vector(const Flat& flat, const char* key, const Checkpoint& value) {
  PLAIT_CHECK_AS(TypeError, value.is<Tensor>(),
                 "LBFGS: expected a tensor in the state's {}, but got a plain value", key);
  const auto& vector = value.as<Tensor>();
  PLAIT_CHECK_AS(ValueError, vector.shape() == Dims(flat.size()),
                 "LBFGS: expected {} of shape {}, but got {}", key, Dims(flat.size()),
                 vector.shape());
  return vector.detach().to(*flat.options().device).to(*flat.options().dtype);
}

}  // namespace

LBFGSState LBFGSState::read(std::span<const Tensor> params, Lookup saved) {
  const Flat flat(params);
  LBFGSState state;
  if (!saved("n_iter")) return state;
  read_fields("LBFGS", {{"func_evals", &state.evaluations}, {"n_iter", &state.iterations}}, saved);
  if (state.iterations == 0) return state;

  Checkpoint direction, gradient, changes, moves, rhos;
  read_fields("LBFGS",
              {{"d", &direction},
               {"t", &state.step},
               {"old_dirs", &changes},
               {"old_stps", &moves},
               {"ro", &rhos},
               {"H_diag", &state.scale},
               {"prev_flat_grad", &gradient},
               {"prev_loss", &state.loss}},
              saved);
  state.direction = saved_vector(flat, "d", direction);
  state.gradient = saved_vector(flat, "prev_flat_grad", gradient);
  const size_t count = moves.items().size();
  PLAIT_CHECK_AS(ValueError, changes.items().size() == count && rhos.items().size() == count,
                 "LBFGS: expected old_dirs, old_stps and ro of one length, but got {}, {} and {}",
                 changes.items().size(), count, rhos.items().size());
  for (size_t i = 0; i < count; ++i) {
    const Checkpoint& rho = rhos.items()[i];
    const bool is_ready = rho.is<Tensor>() && rho.as<Tensor>().dim() == 0 &&
                          rho.as<Tensor>().device() == flat.options().device;
    state.history.push_back(
        {saved_vector(flat, "old_stps", moves.items()[i]),
         saved_vector(flat, "old_dirs", changes.items()[i]),
         is_ready ? rho.as<Tensor>() : full({}, number_of("LBFGS", "ro", rho), flat.options())});
  }
  return state;
}

Checkpoint::Dict LBFGSState::write() const {
  Checkpoint::Dict entries = {{"func_evals", evaluations}, {"n_iter", iterations}};
  if (iterations == 0) return entries;
  Checkpoint::List changes, moves, rhos;
  for (const Curvature& curvature : history) {
    changes.emplace_back(curvature.gradient_change);
    moves.emplace_back(curvature.move);
    rhos.emplace_back(curvature.rho);
  }
  entries.insert(entries.end(), {{"d", direction},
                                 {"t", step},
                                 {"old_dirs", changes},
                                 {"old_stps", moves},
                                 {"ro", rhos},
                                 {"H_diag", scale},
                                 {"prev_flat_grad", gradient},
                                 {"prev_loss", loss}});
  return entries;
}

void UpdateRule<LBFGSOptions>::check(const LBFGSOptions& options) {
  check_non_negative(kName, "lr", options.lr);
  check_non_negative(kName, "max_iter", static_cast<double>(options.max_iter));
  check_non_negative(kName, "history_size", static_cast<double>(options.history_size));
}

void run_lbfgs(std::span<const Tensor> params, const LBFGSOptions& options, LBFGSState& state,
               FunctionRef<double()> closure) {
  interrupt_trace("steps LBFGS, whose course depends on values");
  UpdateRule<LBFGSOptions>::check(options);
  Run(params, options, state, closure)();
}

void check_one_group(size_t groups) {
  PLAIT_CHECK_AS(ValueError, groups == 1, "LBFGS: expected one parameter group, but got {}",
                 groups);
}

LBFGS::LBFGS(std::vector<Tensor> params, const LBFGSOptions& options)
    : BasicOptimizer(std::move(params), options), memory_(std::make_unique<LBFGSState>()) {}

LBFGS::~LBFGS() = default;

Tensor LBFGS::step(const std::function<Tensor()>& closure) {
  check_one_group(group_count());
  // A copy, since the closure may change the groups.
  const ParamGroup<LBFGSOptions> group = param_groups()[0];
  Tensor first;
  run_lbfgs(group.params, group.options, *memory_, [&] {
    const Tensor loss = closure();
    if (!first.defined()) first = loss;
    return number_of("LBFGS", "the closure's result", loss);
  });
  return first;
}

Checkpoint LBFGS::state_dict() const {
  Checkpoint::Dict state;
  if (memory_->evaluations > 0) state.emplace_back(int64_t{0}, memory_->write());
  return Checkpoint::Dict{{"state", std::move(state)},
                          {"param_groups", BasicOptimizer::state_dict().at("param_groups")}};
}

void LBFGS::load_state_dict(const Checkpoint& state) {
  const Checkpoint& saved = state.at("state");
  LBFGSState memory;
  if (saved.contains(int64_t{0})) {
    memory = LBFGSState::read(param_groups()[0].params, entries_of(saved.at(int64_t{0})));
  }
  BasicOptimizer::load_state_dict(state);
  *memory_ = std::move(memory);
}

}  // namespace plait::optim
