// Schedules that rise and fall. Each sets the rate outright.

#include <cmath>
#include <numbers>

#include "core/check.h"
#include "optim/schedule.h"

namespace plait::optim {
namespace {

/// Half a cosine from 0 to 1.
double eased(double share) { return (1 - std::cos(std::numbers::pi * share)) / 2; }

double between(double start, double end, double share) { return (1 - share) * start + share * end; }

bool is_positive_integer(double value) {
  return value >= 1 && std::isfinite(value) && value == std::floor(value);
}

struct WarmRestarts : Schedule {
  double first_length = 1;
  double growth = 1;
  double eta_min = 0;
  /// The length of the present fall, and the epochs since its start.
  double length = 1;
  double elapsed = 0;

  Fields arguments() override {
    return {{"T_0", Count{&first_length}}, {"T_mult", Count{&growth}}, {"eta_min", &eta_min}};
  }
  Fields state() override {
    Fields fields = arguments();
    fields.insert(fields.end(), {{"T_i", Count{&length}}, {"T_cur", Count{&elapsed}}});
    return fields;
  }
  void start(ParamGroups& /*groups*/) override {
    length = first_length;
    elapsed = last_epoch;
    check();
  }
  void check() const override {
    PLAIT_CHECK_AS(ValueError, is_positive_integer(first_length) && is_positive_integer(growth),
                   "{}: expected positive integers as T_0 and T_mult, but got {} and {}", name,
                   first_length, growth);
    PLAIT_CHECK_AS(ValueError, length > 0 && std::isfinite(elapsed),
                   "{}: expected a positive T_i and a finite T_cur, but got {} and {}", name,
                   length, elapsed);
  }
  void advance(ParamGroups& /*groups*/, std::optional<double> epoch) override {
    check();
    PLAIT_CHECK_AS(ValueError, !epoch || (*epoch >= 0 && std::isfinite(*epoch)),
                   "{}: expected a finite, non-negative epoch, but got {}", name, *epoch);
    elapsed = epoch.value_or(elapsed + 1);
    if (epoch) length = first_length;
    if (growth == 1) elapsed = floor_mod(elapsed, length);
    while (elapsed >= length) {
      elapsed -= length;
      length *= growth;
    }
  }
  void rewind() override { elapsed -= 1; }
  double rate(ParamGroups& /*groups*/, size_t group) const override {
    return between(of_group(base_lrs, group), eta_min, eased(elapsed / length));
  }
};

/// A schedule whose momentum does the opposite of its rate. Adam's momentum is its first beta.
struct WithMomentum : Schedule {
  bool cycle_momentum = true;
  PerGroup max_lr;
  PerGroup base_momentum;
  PerGroup max_momentum;

  Fields arguments() override {
    return {{"cycle_momentum", &cycle_momentum},
            {"max_lr", &max_lr},
            {"base_momentum", &base_momentum},
            {"max_momentum", &max_momentum}};
  }
  void check_momentum(const ParamGroups& groups) const {
    const auto lacks = [&](const char* key) {
      return groups.group_entry(0, key).is<Checkpoint::None>();
    };
    PLAIT_CHECK_AS(ValueError, !cycle_momentum || !lacks("momentum") || !lacks("betas"),
                   "{}: cycle_momentum needs momentum or betas, which the optimizer lacks", name);
  }
  void set_momentum(ParamGroups& groups, size_t group, double momentum) const {
    const Checkpoint betas = groups.group_entry(group, "betas");
    if (betas.is<Checkpoint::None>()) return groups.set_group_entry(group, "momentum", momentum);
    Checkpoint::List items = betas.items();
    PLAIT_CHECK_AS(ValueError, !items.empty(), "{}: expected betas, but got none", name);
    items[0] = momentum;
    groups.set_group_entry(group, "betas", Checkpoint::Tuple{std::move(items)});
  }
};

struct Cyclic : WithMomentum {
  PerGroup base_lr;
  double step_size_up = 1;
  std::optional<double> step_size_down;
  bool has_scale_fn = false;

  std::vector<double> max_lrs;
  std::vector<double> base_momentums;
  std::vector<double> max_momentums;
  double total_size = 1;
  double step_ratio = 1;
  /// Python lets it be anything beside a `scale_fn`.
  Checkpoint mode;
  double gamma = 1;
  std::string scale_mode;

  Fields arguments() override {
    Fields fields = WithMomentum::arguments();
    fields.insert(fields.end(), {{"base_lr", &base_lr},
                                 {"step_size_up", &step_size_up},
                                 {"step_size_down", &step_size_down},
                                 {"mode", &mode},
                                 {"gamma", &gamma},
                                 {"has_scale_fn", &has_scale_fn},
                                 {"scale_mode", &scale_mode}});
    return fields;
  }
  Fields state() override {
    return {{"max_lrs", &max_lrs},
            {"base_momentums", &base_momentums},
            {"max_momentums", &max_momentums},
            {"total_size", Count{&total_size}},
            {"step_ratio", &step_ratio},
            {"mode", &mode},
            {"gamma", &gamma},
            {"scale_mode", &scale_mode},
            {"cycle_momentum", &cycle_momentum}};
  }
  Checkpoint::Dict function_entries() const override { return {{"_scale_fn_custom", {}}}; }

  void start(ParamGroups& groups) override {
    if (!has_scale_fn) {
      own_height(1);  // which refuses an unknown mode
      scale_mode = mode.as<std::string>() == "exp_range" ? "iterations" : "cycle";
    }
    check_momentum(groups);
    base_lrs = for_each_group(groups, "base_lr", base_lr);
    max_lrs = for_each_group(groups, "max_lr", max_lr);
    base_momentums = for_each_group(groups, "base_momentum", base_momentum);
    max_momentums = for_each_group(groups, "max_momentum", max_momentum);
    total_size = step_size_up + step_size_down.value_or(step_size_up);
    step_ratio = step_size_up / total_size;
    check();
    for (size_t group = 0; last_epoch == -1 && group < base_lrs.size(); ++group) {
      groups.set_group_entry(group, "lr", base_lrs[group]);
    }
  }
  void check() const override {
    PLAIT_CHECK_AS(ValueError, total_size > 0 && step_ratio > 0 && step_ratio <= 1,
                   "CyclicLR: expected a positive step_size_up and no negative step_size_down");
  }
  double own_height(double x) const {
    std::string mode_name;
    Field{"mode", &mode_name}.set(name, mode);
    return cycle_height(mode_name, gamma, x);
  }
  double rate(ParamGroups& groups, size_t group) const override {
    const double place = floor_mod(last_epoch, total_size) / total_size;
    const double x = scale_mode == "cycle" ? std::floor(last_epoch / total_size) + 1 : last_epoch;
    // The function is asked once a step, since it may count its calls.
    if (group == 0) scale_ = function ? function(group, x) : own_height(x);
    const double height =
        (place <= step_ratio ? place / step_ratio : (1 - place) / (1 - step_ratio)) * scale_;
    if (cycle_momentum) {
      set_momentum(
          groups, group,
          between(of_group(max_momentums, group), of_group(base_momentums, group), height));
    }
    return between(of_group(base_lrs, group), of_group(max_lrs, group), height);
  }

 private:
  mutable double scale_ = 1;
};

struct OneCycle : WithMomentum {
  std::optional<double> given_steps;
  std::optional<double> epochs;
  std::optional<double> steps_per_epoch;
  double pct_start = 0;
  double div_factor = 1;
  double final_div_factor = 1;
  bool three_phase = false;

  double total_steps = 1;
  /// Each phase's last step, and the keys in a parameter group of the values that it joins.
  Checkpoint phases;
  std::string strategy;

  Fields arguments() override {
    Fields fields = WithMomentum::arguments();
    fields.insert(fields.end(), {{"total_steps", &given_steps},
                                 {"epochs", &epochs},
                                 {"steps_per_epoch", &steps_per_epoch},
                                 {"pct_start", &pct_start},
                                 {"anneal_strategy", &strategy},
                                 {"div_factor", &div_factor},
                                 {"final_div_factor", &final_div_factor},
                                 {"three_phase", &three_phase}});
    return fields;
  }
  Fields state() override {
    return {{"total_steps", Count{&total_steps}},
            {"_schedule_phases", &phases},
            {"_anneal_func_type", &strategy},
            {"cycle_momentum", &cycle_momentum}};
  }

  void start(ParamGroups& groups) override {
    PLAIT_CHECK_AS(ValueError, pct_start >= 0 && pct_start <= 1,
                   "OneCycleLR: expected pct_start in [0, 1], but got {}", pct_start);
    PLAIT_CHECK_AS(ValueError, div_factor != 0 && final_div_factor != 0,
                   "OneCycleLR: expected a div_factor and a final_div_factor other than 0");
    total_steps = counted_steps();
    phases = planned_phases();
    check();
    check_momentum(groups);
    const std::vector<double> peaks = for_each_group(groups, "max_lr", max_lr);
    const auto momentums = [&](const char* key, const PerGroup& values) {
      return cycle_momentum ? for_each_group(groups, key, values) : std::vector<double>();
    };
    const std::vector<double> highs = momentums("max_momentum", max_momentum);
    const std::vector<double> lows = momentums("base_momentum", base_momentum);
    for (size_t group = 0; last_epoch == -1 && group < peaks.size(); ++group) {
      groups.set_group_entry(group, "max_lr", peaks[group]);
      groups.set_group_entry(group, "initial_lr", peaks[group] / div_factor);
      groups.set_group_entry(group, "min_lr", peaks[group] / div_factor / final_div_factor);
      if (!cycle_momentum) continue;
      groups.set_group_entry(group, "max_momentum", highs[group]);
      groups.set_group_entry(group, "base_momentum", lows[group]);
    }
  }
  void check() const override {
    PLAIT_CHECK_AS(ValueError, strategy == "cos" || strategy == "linear",
                   "OneCycleLR: expected anneal_strategy 'cos' or 'linear', but got '{}'",
                   strategy);
    PLAIT_CHECK_AS(ValueError, !phases.items().empty(),
                   "OneCycleLR: expected phases, but got none");
  }

  double counted_steps() const {
    const auto counts = [](std::optional<double> x) { return x && is_positive_integer(*x); };
    const auto text = [](std::optional<double> x) { return x ? fmt::format("{}", *x) : "None"; };
    PLAIT_CHECK_AS(ValueError,
                   given_steps ? counts(given_steps) : counts(epochs) && counts(steps_per_epoch),
                   "OneCycleLR: expected positive integers as total_steps, or as epochs and "
                   "steps_per_epoch, but got {}, {} and {}",
                   text(given_steps), text(epochs), text(steps_per_epoch));
    return given_steps ? *given_steps : *epochs * *steps_per_epoch;
  }
  Checkpoint::List planned_phases() const {
    Checkpoint::List planned;
    const char* lr_key = "initial_lr";
    const char* momentum_key = "max_momentum";
    const auto lead_to = [&](double step, const char* next_lr, const char* next_momentum) {
      planned.emplace_back(Checkpoint::Dict{{"end_step", step},
                                            {"start_lr", lr_key},
                                            {"end_lr", next_lr},
                                            {"start_momentum", momentum_key},
                                            {"end_momentum", next_momentum}});
      lr_key = next_lr;
      momentum_key = next_momentum;
    };
    const double peak = pct_start * total_steps - 1;
    lead_to(peak, "max_lr", "base_momentum");
    if (three_phase) lead_to(2 * peak, "initial_lr", "max_momentum");
    lead_to(total_steps - 1, "min_lr", "max_momentum");
    return planned;
  }

  double rate(ParamGroups& groups, size_t group) const override {
    check();
    PLAIT_CHECK_AS(ValueError, last_epoch <= total_steps,
                   "OneCycleLR: tried to step {} times out of {}", last_epoch, total_steps);
    auto phase = phases.items().begin();
    const auto end_step = [&] { return number_of(name, "end_step", phase->at("end_step")); };
    double first_step = 0;
    for (; last_epoch > end_step() && phase + 1 != phases.items().end(); ++phase) {
      first_step = end_step();
    }
    const double length = end_step() - first_step;
    double share = length != 0 ? (last_epoch - first_step) / length : 1;
    if (strategy == "cos") share = eased(share);
    const auto corner = [&](const char* key) {
      return option(groups, group, phase->at(key).as<std::string>().c_str());
    };
    if (cycle_momentum) {
      set_momentum(groups, group, between(corner("start_momentum"), corner("end_momentum"), share));
    }
    return between(corner("start_lr"), corner("end_lr"), share);
  }
};

}  // namespace

std::vector<ScheduleKind> cyclic_schedules() {
  return {ScheduleKind::of<WarmRestarts>("CosineAnnealingWarmRestarts"),
          ScheduleKind::of<Cyclic>("CyclicLR"), ScheduleKind::of<OneCycle>("OneCycleLR")};
}

double cycle_height(std::string_view mode, double gamma, double x) {
  if (mode == "exp_range") return std::pow(gamma, x);
  if (mode == "triangular2") return std::pow(0.5, x - 1);
  PLAIT_CHECK_AS(ValueError, mode == "triangular",
                 "CyclicLR: expected mode 'triangular', 'triangular2' or 'exp_range', but got '{}'",
                 mode);
  return 1;
}

}  // namespace plait::optim
