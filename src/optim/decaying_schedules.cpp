// Schedules that scale the rate step by step, so that several of them can act on one optimizer.

#include <algorithm>
#include <cmath>
#include <numbers>

#include "core/check.h"
#include "optim/schedule.h"

namespace plait::optim {
namespace {

struct OfFunction : Schedule {
  Fields state() override { return {}; }
  Checkpoint::Dict function_entries() const override {
    return {{"lr_lambdas", Checkpoint::List(base_lrs.size())}};
  }
};

struct Lambda : OfFunction {
  double rate(ParamGroups& /*groups*/, size_t group) const override {
    const double base = of_group(base_lrs, group);
    return base * function(group, last_epoch);
  }
};

struct Multiplicative : OfFunction {
  double rate(ParamGroups& groups, size_t group) const override {
    of_group(base_lrs, group);  // A later group has no function either.
    return lr(groups, group) * (is_initial ? 1 : function(group, last_epoch));
  }
};

struct Scaling : Schedule {
  /// The rate at `epoch` over the initial one.
  virtual double factor(double epoch) const = 0;
  /// The rate at `epoch`, which is positive, over the one before.
  virtual double change(double epoch) const = 0;
  /// As in PyTorch, resuming by `last_epoch` takes a stair that lies at the first epoch.
  virtual bool has_stairs() const { return false; }

  double rate(ParamGroups& groups, size_t group) const override {
    if (last_epoch == 0) return lr(groups, group) * factor(0);
    return lr(groups, group) * (is_initial && !has_stairs() ? 1 : change(last_epoch));
  }
  double rate_after_jump(ParamGroups& /*groups*/, size_t group) const override {
    return of_group(base_lrs, group) * factor(last_epoch);
  }
};

struct Staircase : Scaling {
  bool has_stairs() const override { return true; }
};

struct Step : Staircase {
  double step_size = 1;
  double gamma = 1;

  Fields state() override { return {{"step_size", Count{&step_size}}, {"gamma", &gamma}}; }
  void check() const override {
    PLAIT_CHECK_AS(ValueError, step_size != 0, "StepLR: expected a step_size other than 0");
  }
  double factor(double epoch) const override {
    return std::pow(gamma, std::floor(epoch / step_size));
  }
  double change(double epoch) const override {
    return std::fmod(epoch, step_size) == 0 ? gamma : 1;
  }
};

struct MultiStep : Staircase {
  /// Python's Counter of epochs: a dict, or a list of pairs if an epoch is no integer.
  Checkpoint milestones;
  double gamma = 1;

  Fields state() override { return {{"milestones", &milestones}, {"gamma", &gamma}}; }
  void check() const override { stairs(0, 0); }
  double factor(double epoch) const override { return std::pow(gamma, stairs(0, epoch)); }
  double change(double epoch) const override { return std::pow(gamma, stairs(epoch, epoch)); }

  /// How many milestones lie in [first, last].
  double stairs(double first, double last) const {
    double total = 0;
    const auto add = [&](const Checkpoint& epoch, const Checkpoint& count) {
      const double at = number_of(name, "milestones", epoch);
      if (first <= at && at <= last) total += number_of(name, "milestones", count);
    };
    if (milestones.is<Checkpoint::List>()) {
      for (const Checkpoint& pair : milestones.items()) {
        PLAIT_CHECK_AS(ValueError, pair.items().size() == 2,
                       "MultiStepLR: expected a count for each of the milestones");
        add(pair.items()[0], pair.items()[1]);
      }
    } else {
      for (const auto& [epoch, count] : milestones.entries()) {
        add(std::visit([](const auto& key) { return Checkpoint(key); }, epoch), count);
      }
    }
    return total;
  }
};

struct Constant : Staircase {
  double scale = 1;
  double total_iters = 0;

  Fields state() override { return {{"factor", &scale}, {"total_iters", Count{&total_iters}}}; }
  void check() const override {
    PLAIT_CHECK_AS(ValueError, scale >= 0 && scale <= 1,
                   "ConstantLR: expected a factor in [0, 1], but got {}", scale);
  }
  double factor(double epoch) const override { return epoch < total_iters ? scale : 1; }
  double change(double epoch) const override {
    if (epoch != total_iters) return 1;
    PLAIT_CHECK_AS(ValueError, scale != 0, "ConstantLR: cannot scale back from a factor of 0");
    return 1 / scale;
  }
};

struct Exponential : Scaling {
  double gamma = 1;

  Fields state() override { return {{"gamma", &gamma}}; }
  double factor(double epoch) const override { return std::pow(gamma, epoch); }
  double change(double /*epoch*/) const override { return gamma; }
};

/// A factor that moves for `total_iters` epochs, and then stays.
struct Ramp : Scaling {
  double total_iters = 0;

  double progress(double epoch) const {
    return epoch == 0 ? 0 : std::min(epoch / total_iters, 1.0);
  }
  double change(double epoch) const override {
    return epoch <= total_iters ? factor(epoch) / factor(epoch - 1) : 1;
  }
};

struct Linear : Ramp {
  double start_factor = 1;
  double end_factor = 1;

  Fields state() override {
    return {{"start_factor", &start_factor},
            {"end_factor", &end_factor},
            {"total_iters", Count{&total_iters}}};
  }
  void check() const override {
    PLAIT_CHECK_AS(
        ValueError, start_factor > 0 && start_factor <= 1 && end_factor >= 0 && end_factor <= 1,
        "LinearLR: expected start_factor in (0, 1] and end_factor in [0, 1], but got {} and {}",
        start_factor, end_factor);
  }
  double factor(double epoch) const override {
    const double done = progress(epoch);
    return (1 - done) * start_factor + done * end_factor;
  }
};

struct Polynomial : Ramp {
  double power = 1;

  Fields state() override { return {{"total_iters", Count{&total_iters}}, {"power", &power}}; }
  double factor(double epoch) const override { return std::pow(1 - progress(epoch), power); }
};

struct Cosine : Schedule {
  double t_max = 1;
  double eta_min = 0;

  Fields state() override { return {{"T_max", Count{&t_max}}, {"eta_min", &eta_min}}; }

  double height(double epoch) const {
    // Not refused sooner, since a sequence may end before this part's turn.
    PLAIT_CHECK_AS(ValueError, t_max != 0, "CosineAnnealingLR: expected a T_max other than 0");
    return (1 + std::cos(std::numbers::pi * epoch / t_max)) / 2;
  }
  double rate(ParamGroups& groups, size_t group) const override {
    const double before = lr(groups, group);
    if (is_initial) return before;
    // At the bottom there is nothing left to scale.
    if (floor_mod(last_epoch - 1, 2 * t_max) == t_max) {
      return before + (of_group(base_lrs, group) - eta_min) * height(last_epoch);
    }
    return eta_min + (before - eta_min) * (height(last_epoch) / height(last_epoch - 1));
  }
  double rate_after_jump(ParamGroups& /*groups*/, size_t group) const override {
    return eta_min + (of_group(base_lrs, group) - eta_min) * height(last_epoch);
  }
};

struct Averaging : Schedule {
  PerGroup swa_lr;
  double anneal_epochs = 0;
  std::string strategy;

  Fields arguments() override {
    return {{"swa_lr", &swa_lr},
            {"anneal_epochs", Count{&anneal_epochs}},
            {"anneal_strategy", &strategy}};
  }
  Fields state() override {
    return {{"_anneal_strategy", &strategy}, {"anneal_epochs", Count{&anneal_epochs}}};
  }
  void check() const override {
    PLAIT_CHECK_AS(ValueError, strategy == "cos" || strategy == "linear",
                   "SWALR: expected the anneal_strategy 'cos' or 'linear', but got '{}'", strategy);
    PLAIT_CHECK_AS(ValueError, anneal_epochs >= 0 && anneal_epochs == std::floor(anneal_epochs),
                   "SWALR: expected a whole number of anneal_epochs from 0 on, but got {}",
                   anneal_epochs);
  }
  void start(ParamGroups& groups) override {
    check();
    const std::vector<double> targets = for_each_group(groups, "swa_lr", swa_lr);
    for (size_t group = 0; group < targets.size(); ++group) {
      groups.set_group_entry(group, "swa_lr", targets[group]);
    }
  }

  /// The share of the way to `swa_lr` that is still to go.
  double remaining(double epoch) const {
    if (epoch >= anneal_epochs) return 0;
    const double done = std::max(epoch, 0.0) / anneal_epochs;
    return strategy == "cos" ? (1 + std::cos(std::numbers::pi * done)) / 2 : 1 - done;
  }
  double rate(ParamGroups& groups, size_t group) const override {
    const double target = option(groups, group, "swa_lr");
    if (remaining(last_epoch) == 0) return target;
    if (is_initial) return lr(groups, group);
    return target +
           (lr(groups, group) - target) * remaining(last_epoch) / remaining(last_epoch - 1);
  }
};

}  // namespace

std::vector<ScheduleKind> decaying_schedules() {
  return {ScheduleKind::of<Lambda>("LambdaLR"),
          ScheduleKind::of<Multiplicative>("MultiplicativeLR"),
          ScheduleKind::of<Step>("StepLR"),
          ScheduleKind::of<MultiStep>("MultiStepLR"),
          ScheduleKind::of<Constant>("ConstantLR"),
          ScheduleKind::of<Exponential>("ExponentialLR"),
          ScheduleKind::of<Linear>("LinearLR"),
          ScheduleKind::of<Polynomial>("PolynomialLR"),
          ScheduleKind::of<Cosine>("CosineAnnealingLR"),
          ScheduleKind::of<Averaging>("SWALR")};
}

}  // namespace plait::optim
