// The schedule that watches a metric.

#include <algorithm>
#include <limits>

#include "core/check.h"
#include "optim/schedule.h"

namespace plait::optim {
namespace {

struct Plateau : Schedule {
  std::string mode;
  double factor = 0;
  double patience = 0;
  double threshold = 0;
  std::string threshold_mode;
  double cooldown = 0;
  double eps = 0;
  PerGroup min_lr;

  std::vector<double> min_lrs;
  /// For groups that are added later, if all share one.
  std::optional<double> default_min_lr;
  double best = 0;
  double cooldown_counter = 0;
  double num_bad_epochs = 0;

  Fields settings_and(std::initializer_list<Field> more) {
    Fields fields = {{"mode", &mode},
                     {"factor", &factor},
                     {"patience", Count{&patience}},
                     {"threshold", &threshold},
                     {"threshold_mode", &threshold_mode},
                     {"cooldown", Count{&cooldown}},
                     {"eps", &eps}};
    fields.insert(fields.end(), more);
    return fields;
  }
  Fields arguments() override { return settings_and({{"min_lr", &min_lr}}); }
  Fields state() override {
    return settings_and({{"min_lrs", &min_lrs},
                         {"default_min_lr", &default_min_lr},
                         {"best", &best},
                         {"cooldown_counter", Count{&cooldown_counter}},
                         {"num_bad_epochs", Count{&num_bad_epochs}},
                         {"last_epoch", Count{&last_epoch}}});
  }

  void start(ParamGroups& groups) override {
    check();
    min_lrs = for_each_group(groups, "min_lr", min_lr);
    if (const auto* shared = std::get_if<double>(&min_lr)) default_min_lr = *shared;
    best = (mode == "min" ? 1 : -1) * std::numeric_limits<double>::infinity();
    last_epoch = 0;
  }
  void check() const override {
    PLAIT_CHECK_AS(ValueError, factor < 1, "{}: expected a factor below 1, but got {}", name,
                   factor);
    PLAIT_CHECK_AS(
        ValueError,
        (mode == "min" || mode == "max") && (threshold_mode == "rel" || threshold_mode == "abs"),
        "{}: expected mode 'min' or 'max' and threshold_mode 'rel' or 'abs', but got '{}' and '{}'",
        name, mode, threshold_mode);
  }

  void advance(ParamGroups& groups, std::optional<double> metric) override {
    last_epoch += 1;
    num_bad_epochs += 1;
    if (improves(metric.value())) {
      best = *metric;
      num_bad_epochs = 0;
    }
    if (cooldown_counter > 0) {
      cooldown_counter -= 1;
      num_bad_epochs = 0;
    }
    if (num_bad_epochs > patience) {
      cut_rates(groups);
      cooldown_counter = cooldown;
      num_bad_epochs = 0;
    }
  }
  bool improves(double metric) const {
    const double lead = mode == "min" ? -threshold : threshold;
    const double bar = threshold_mode == "rel" ? best * (1 + lead) : best + lead;
    return mode == "min" ? metric < bar : metric > bar;
  }
  void cut_rates(ParamGroups& groups) {
    if (min_lrs.size() != groups.group_count()) {
      min_lrs = for_each_group(groups, "min_lr",
                               default_min_lr ? PerGroup(*default_min_lr) : PerGroup(min_lrs));
    }
    for (size_t group = 0; group < min_lrs.size(); ++group) {
      const double before = lr(groups, group);
      const double cut = std::max(before * factor, min_lrs[group]);
      if (before - cut > eps) groups.set_group_entry(group, "lr", cut);
    }
  }
};

}  // namespace

ScheduleKind plateau_schedule() { return ScheduleKind::of<Plateau>("ReduceLROnPlateau"); }

}  // namespace plait::optim
