// Runs the schedules on the attributes that Python's schedulers keep.

#include "core/tracer.h"
#include "held_object.h"
#include "optim/schedule.h"
#include "training/settings.h"

namespace plait::python {
namespace {

/// The parameter groups of a scheduler's optimizer.
struct Groups : optim::ParamGroups {
  explicit Groups(nb::handle scheduler)
      : dicts(nb::object(scheduler.attr("optimizer").attr("param_groups"))) {}

  size_t group_count() const override { return dicts.size(); }
  Checkpoint group_entry(size_t group, const char* key) const override {
    return group < dicts.size() ? items_of(dicts[group])(key).value_or(Checkpoint()) : Checkpoint();
  }
  /// An option that is a tensor stays that tensor.
  void set_group_entry(size_t group, const char* key, const Checkpoint& value) override {
    if (const Checkpoint before = group_entry(group, key);
        before.is<Tensor>() && value.is<double>()) {
      before.as<Tensor>().fill_(value.as<double>());
    } else {
      dicts[group][key] = to_setting(value);
    }
  }

  nb::tuple dicts;
};

std::unique_ptr<optim::Schedule> schedule_for(nb::handle scheduler) {
  return optim::make_schedule(nb::cast<std::string>(scheduler.attr("_plait_schedule")));
}

/// The schedule whose state is in the attributes of `scheduler`.
std::unique_ptr<optim::Schedule> schedule_in(nb::handle scheduler, bool with_position) {
  auto schedule = schedule_for(scheduler);
  const auto attribute = [&](const char* key) {
    return std::optional(from_setting(scheduler.attr(key)));
  };
  optim::read_fields(schedule->name, schedule->state(), attribute);
  if (with_position) optim::read_fields(schedule->name, schedule->position(), attribute);
  return schedule;
}

/// Returns the new scheduler's attributes.
nb::dict start_schedule(nb::handle scheduler, const nb::dict& arguments, nb::handle last_epoch) {
  const auto schedule = schedule_for(scheduler);
  optim::read_fields(schedule->name, schedule->arguments(), items_of(arguments));
  schedule->last_epoch = optim::number_of(schedule->name, "last_epoch", from_setting(last_epoch));
  Groups groups(scheduler);
  schedule->start(groups);
  nb::dict attributes;
  for (const optim::Field& field : schedule->state())
    attributes[field.key] = to_setting(field.get());
  if (!schedule->base_lrs.empty()) attributes["base_lrs"] = schedule->base_lrs;
  return attributes;
}

void advance_schedule(nb::handle scheduler, std::optional<double> input) {
  const auto schedule = schedule_in(scheduler, /*with_position=*/false);
  Groups groups(scheduler);
  schedule->advance(groups, input);
  for (const optim::Field& field : schedule->state()) {
    nb::setattr(scheduler, field.key, to_setting(field.get()));
  }
}

std::vector<double> schedule_rates(nb::handle scheduler, bool has_jumped) {
  // A compiled function watches only the attributes that Python code reads.
  interrupt_trace("computes a scheduler's rates");
  const auto schedule = schedule_in(scheduler, /*with_position=*/true);
  schedule->is_initial = nb::cast<bool>(scheduler.attr("_is_initial"));
  schedule->function = [&](size_t group, double x) {
    const nb::object result = call_back(scheduler.attr("_plait_call"),
                                        nb::make_tuple(group, to_setting(optim::saved_count(x))));
    return optim::number_of(schedule->name, "the result of its function", from_setting(result));
  };
  Groups groups(scheduler);
  return schedule->rates(groups, has_jumped);
}

}  // namespace

void bind_schedules(Binder& binder) {
  nb::module_& module = binder.module;
  def(module, "_start_schedule(scheduler, arguments, last_epoch)", start_schedule);
  def(module, "_advance_schedule(scheduler, input)", advance_schedule);
  def(module, "_schedule_rates(scheduler, has_jumped)", schedule_rates);
  def(module, "_cycle_height(mode, gamma, x)", optim::cycle_height);
}

}  // namespace plait::python
