#pragma once

// The formulas and checks of the learning-rate schedules, which the schedulers of both APIs share.

#include <functional>
#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include "optim/fields.h"

namespace plait::optim {

/// One schedule. Its fields have the keys of Python's attributes, which are also its state dict.
class Schedule {
 public:
  virtual ~Schedule() = default;

  /// What `start` needs, under the names of the constructor's arguments in Python.
  virtual Fields arguments() { return state(); }
  /// Checks the arguments, and derives the state from them. It changes the groups only if the
  /// schedule is new, which `last_epoch` shows.
  virtual void start(ParamGroups& /*groups*/) { check(); }

  /// The state beside `position`.
  virtual Fields state() = 0;
  /// Throws ValueError for a state out of range.
  virtual void check() const {}
  Fields position() { return {{"base_lrs", &base_lrs}, {"last_epoch", Count{&last_epoch}}}; }
  /// The entries under which Python's state dict describes the user's functions.
  virtual Checkpoint::Dict function_entries() const { return {}; }

  /// Updates the state at the start of a step. `input` is the epoch of a jump, or a metric.
  virtual void advance(ParamGroups& /*groups*/, std::optional<double> /*input*/) {}
  /// Takes back one `advance` without input.
  virtual void rewind() {}
  /// Each group's rate at `last_epoch`. After a jump it cannot follow from the rate before.
  std::vector<double> rates(ParamGroups& groups, bool has_jumped) const;

  std::string_view name;
  /// The user's function of an epoch or a cycle.
  std::function<double(size_t group, double x)> function;
  std::vector<double> base_lrs;
  double last_epoch = -1;
  /// Whether this is the step that a constructor takes.
  bool is_initial = false;

 protected:
  /// The rate of one group. It may also set the group's momentum.
  virtual double rate(ParamGroups& groups, size_t group) const { return lr(groups, group); }
  virtual double rate_after_jump(ParamGroups& groups, size_t group) const {
    return rate(groups, group);
  }

  double lr(const ParamGroups& groups, size_t group) const { return option(groups, group, "lr"); }
  double option(const ParamGroups& groups, size_t group, const char* key) const;
  /// `values[group]`, which is missing for a group that was added later.
  double of_group(const std::vector<double>& values, size_t group) const;
  std::vector<double> for_each_group(const ParamGroups& groups, std::string_view key,
                                     const PerGroup& values) const;
};

/// The schedule of the scheduler with this name, before its fields are set.
std::unique_ptr<Schedule> make_schedule(std::string_view name);

/// One row of the tables that `make_schedule` searches.
struct ScheduleKind {
  std::string_view name;
  std::unique_ptr<Schedule> (*make)();

  template <typename Kind>
  static ScheduleKind of(std::string_view name) {
    return {name, []() -> std::unique_ptr<Schedule> { return std::make_unique<Kind>(); }};
  }
};
std::vector<ScheduleKind> decaying_schedules();
std::vector<ScheduleKind> cyclic_schedules();
ScheduleKind plateau_schedule();

/// The height of the cycle or step `x` in one of CyclicLR's modes, as a share of the full one.
double cycle_height(std::string_view mode, double gamma, double x);

/// The remainder with the sign of the divisor.
double floor_mod(double value, double divisor);

}  // namespace plait::optim
