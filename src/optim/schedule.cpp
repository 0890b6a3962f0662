#include "optim/schedule.h"

#include <algorithm>
#include <cmath>

#include "core/check.h"

namespace plait::optim {

std::vector<double> Schedule::rates(ParamGroups& groups, bool has_jumped) const {
  std::vector<double> result(groups.group_count());
  for (size_t group = 0; group < result.size(); ++group) {
    result[group] = has_jumped ? rate_after_jump(groups, group) : rate(groups, group);
  }
  return result;
}

double Schedule::option(const ParamGroups& groups, size_t group, const char* key) const {
  return number_of(name, key, groups.group_entry(group, key));
}

double Schedule::of_group(const std::vector<double>& values, size_t group) const {
  PLAIT_CHECK_AS(ValueError, group < values.size(),
                 "{}: expected the {} parameter groups that it began with, but got more", name,
                 values.size());
  return values[group];
}

std::vector<double> Schedule::for_each_group(const ParamGroups& groups, std::string_view key,
                                             const PerGroup& values) const {
  const size_t count = groups.group_count();
  if (const auto* shared = std::get_if<double>(&values)) return std::vector<double>(count, *shared);
  const auto& each = std::get<std::vector<double>>(values);
  PLAIT_CHECK_AS(ValueError, each.size() == count,
                 "{}: expected {} values of {}, one per group, but got {}", name, count, key,
                 each.size());
  return each;
}

std::unique_ptr<Schedule> make_schedule(std::string_view name) {
  static const std::vector<ScheduleKind> kKinds = [] {
    std::vector<ScheduleKind> kinds = decaying_schedules();
    std::ranges::copy(cyclic_schedules(), std::back_inserter(kinds));
    kinds.push_back(plateau_schedule());
    return kinds;
  }();
  const auto kind = std::ranges::find(kKinds, name, &ScheduleKind::name);
  PLAIT_CHECK_AS(ValueError, kind != kKinds.end(), "there is no scheduler named {}", name);
  std::unique_ptr<Schedule> schedule = kind->make();
  schedule->name = kind->name;
  return schedule;
}

double floor_mod(double value, double divisor) {
  const double rest = std::fmod(value, divisor);
  return rest != 0 && (rest < 0) != (divisor < 0) ? rest + divisor : rest;
}

}  // namespace plait::optim
