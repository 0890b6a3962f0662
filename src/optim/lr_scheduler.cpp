// The schedulers of the C++ API, which hold a Schedule and count its steps.

#include "plait/optim/lr_scheduler.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <utility>

#include "core/check.h"
#include "optim/schedule.h"

namespace plait::optim {
namespace {

using Function = decltype(Schedule::function);

std::unique_ptr<Schedule> schedule_of(std::string_view name, Checkpoint::Dict arguments,
                                      Function function = {}) {
  std::unique_ptr<Schedule> schedule = make_schedule(name);
  read_fields(name, schedule->arguments(), entries_of(std::move(arguments)));
  schedule->function = std::move(function);
  return schedule;
}

std::unique_ptr<Schedule> schedule_of_functions(std::string_view name, const Optimizer& optimizer,
                                                std::vector<EpochFunction> functions) {
  const auto callable = std::ranges::count_if(functions, [](const auto& f) { return bool(f); });
  PLAIT_CHECK_AS(ValueError,
                 functions.size() == optimizer.group_count() && callable == std::ssize(functions),
                 "{}: expected {} functions, one per group, but got {}", name,
                 optimizer.group_count(), callable);
  return schedule_of(name, {}, [functions = std::move(functions)](size_t group, double epoch) {
    return functions.at(group)(std::llround(epoch));
  });
}

Function for_all_groups(const EpochFunction& function) {
  if (!function) return {};
  return [function](size_t /*group*/, double x) { return function(std::llround(x)); };
}

Checkpoint saved(PerGroup values) { return Field{"", &values}.get(); }

template <typename Enum, typename... Names>
const char* name_of(Enum value, Names... names) {
  return std::array{names...}.at(static_cast<size_t>(value));
}

Checkpoint counter_of(const std::vector<int64_t>& values) {
  std::map<int64_t, int64_t> counts;
  for (const int64_t value : values) ++counts[value];
  return Checkpoint(Checkpoint::Dict(counts.begin(), counts.end())).with_python_type("Counter");
}

Fields joined(Fields first, const Fields& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

}  // namespace

Scheduler::Scheduler(Optimizer& optimizer) : optimizer_(optimizer) {
  PLAIT_CHECK_AS(ValueError, optimizer.group_count() > 0,
                 "Scheduler: expected an optimizer that shows its parameter groups, but got one "
                 "with none");
  note_rates();
}

Scheduler::~Scheduler() = default;

void Scheduler::load_state_dict(const Checkpoint& state) {
  const Checkpoint before = state_dict();
  try {
    read_state(state);
  } catch (...) {
    read_state(before);
    throw;
  }
}

void Scheduler::note_rates() {
  last_lr_.resize(optimizer_.group_count());
  for (size_t group = 0; group < last_lr_.size(); ++group) {
    last_lr_[group] = number_of("Scheduler", "lr", optimizer_.group_entry(group, "lr"));
  }
}

BasicScheduler::BasicScheduler(Optimizer& optimizer, std::unique_ptr<Schedule> schedule)
    : LRScheduler(optimizer), schedule_(std::move(schedule)) {
  schedule_->start(optimizer);
  const bool has_base_rates = !schedule_->base_lrs.empty();
  for (size_t group = 0; group < optimizer.group_count(); ++group) {
    if (optimizer.group_entry(group, "initial_lr").is<Checkpoint::None>()) {
      optimizer.set_group_entry(group, "initial_lr", optimizer.group_entry(group, "lr"));
    }
    if (has_base_rates) continue;
    schedule_->base_lrs.push_back(
        number_of(schedule_->name, "initial_lr", optimizer.group_entry(group, "initial_lr")));
  }
  BasicScheduler::first_step();
}

BasicScheduler::~BasicScheduler() = default;

void BasicScheduler::step() { move_to(std::nullopt); }

void BasicScheduler::move_to(std::optional<double> epoch) {
  schedule_->advance(optimizer_, epoch);
  step_count_ += 1;
  schedule_->last_epoch = epoch ? std::floor(*epoch) : schedule_->last_epoch + 1;
  const std::vector<double> rates = schedule_->rates(optimizer_, epoch.has_value());
  for (size_t group = 0; group < rates.size(); ++group) {
    optimizer_.set_group_entry(group, "lr", rates[group]);
  }
  note_rates();
}

void BasicScheduler::first_step() {
  step_count_ = 0;
  schedule_->is_initial = true;
  move_to(std::nullopt);
  schedule_->is_initial = false;
}

void BasicScheduler::rewind() {
  schedule_->last_epoch -= 1;
  schedule_->rewind();
}

void BasicScheduler::reset_epoch() { schedule_->last_epoch = -1; }

Checkpoint BasicScheduler::state_dict() const {
  Checkpoint::Dict state = write_fields(joined(schedule_->state(), schedule_->position()));
  std::ranges::copy(schedule_->function_entries(), std::back_inserter(state));
  state.emplace_back("_step_count", saved_count(step_count_));
  state.emplace_back("_last_lr", saved(last_lr_));
  return state;
}

void BasicScheduler::read_state(const Checkpoint& state) {
  const Fields own = {{"_step_count", &step_count_}, {"_last_lr", &last_lr_}};
  read_fields(schedule_->name, joined(joined(schedule_->state(), schedule_->position()), own),
              entries_of(state));
  schedule_->check();
}

LambdaLR::LambdaLR(Optimizer& optimizer, const EpochFunction& lr_lambda)
    : LambdaLR(optimizer, std::vector(optimizer.group_count(), lr_lambda)) {}

LambdaLR::LambdaLR(Optimizer& optimizer, std::vector<EpochFunction> lr_lambdas)
    : BasicScheduler(optimizer,
                     schedule_of_functions("LambdaLR", optimizer, std::move(lr_lambdas))) {}

MultiplicativeLR::MultiplicativeLR(Optimizer& optimizer, const EpochFunction& lr_lambda)
    : MultiplicativeLR(optimizer, std::vector(optimizer.group_count(), lr_lambda)) {}

MultiplicativeLR::MultiplicativeLR(Optimizer& optimizer, std::vector<EpochFunction> lr_lambdas)
    : BasicScheduler(optimizer,
                     schedule_of_functions("MultiplicativeLR", optimizer, std::move(lr_lambdas))) {}

StepLR::StepLR(Optimizer& optimizer, int64_t step_size, double gamma)
    : BasicScheduler(optimizer,
                     schedule_of("StepLR", {{"step_size", step_size}, {"gamma", gamma}})) {}

MultiStepLR::MultiStepLR(Optimizer& optimizer, const std::vector<int64_t>& milestones, double gamma)
    : BasicScheduler(optimizer, schedule_of("MultiStepLR", {{"milestones", counter_of(milestones)},
                                                            {"gamma", gamma}})) {}

ConstantLR::ConstantLR(Optimizer& optimizer, double factor, int64_t total_iters)
    : BasicScheduler(optimizer, schedule_of("ConstantLR",
                                            {{"factor", factor}, {"total_iters", total_iters}})) {}

LinearLR::LinearLR(Optimizer& optimizer, double start_factor, double end_factor,
                   int64_t total_iters)
    : BasicScheduler(optimizer, schedule_of("LinearLR", {{"start_factor", start_factor},
                                                         {"end_factor", end_factor},
                                                         {"total_iters", total_iters}})) {}

ExponentialLR::ExponentialLR(Optimizer& optimizer, double gamma)
    : BasicScheduler(optimizer, schedule_of("ExponentialLR", {{"gamma", gamma}})) {}

PolynomialLR::PolynomialLR(Optimizer& optimizer, int64_t total_iters, double power)
    : BasicScheduler(optimizer, schedule_of("PolynomialLR",
                                            {{"total_iters", total_iters}, {"power", power}})) {}

CosineAnnealingLR::CosineAnnealingLR(Optimizer& optimizer, int64_t T_max, double eta_min)
    : BasicScheduler(optimizer,
                     schedule_of("CosineAnnealingLR", {{"T_max", T_max}, {"eta_min", eta_min}})) {}

SWALR::SWALR(Optimizer& optimizer, const PerGroup& swa_lr, int64_t anneal_epochs,
             SWAAnnealing anneal_strategy)
    : BasicScheduler(
          optimizer,
          schedule_of("SWALR", {{"swa_lr", saved(swa_lr)},
                                {"anneal_epochs", anneal_epochs},
                                {"anneal_strategy", name_of(anneal_strategy, "cos", "linear")}})) {}

CosineAnnealingWarmRestarts::CosineAnnealingWarmRestarts(Optimizer& optimizer, int64_t T_0,
                                                         int64_t T_mult, double eta_min)
    : BasicScheduler(optimizer,
                     schedule_of("CosineAnnealingWarmRestarts",
                                 {{"T_0", T_0}, {"T_mult", T_mult}, {"eta_min", eta_min}})) {}

CyclicLR::CyclicLR(Optimizer& optimizer, const PerGroup& base_lr, const PerGroup& max_lr,
                   const CyclicLROptions& options)
    : BasicScheduler(
          optimizer,
          schedule_of(
              "CyclicLR",
              {{"base_lr", saved(base_lr)},
               {"max_lr", saved(max_lr)},
               {"step_size_up", options.step_size_up},
               {"step_size_down", options.step_size_down ? *options.step_size_down : Checkpoint()},
               {"mode", name_of(options.mode, "triangular", "triangular2", "exp_range")},
               {"gamma", options.gamma},
               {"has_scale_fn", static_cast<bool>(options.scale_fn)},
               {"scale_mode", name_of(options.scale_mode, "cycle", "iterations")},
               {"cycle_momentum", options.cycle_momentum},
               {"base_momentum", saved(options.base_momentum)},
               {"max_momentum", saved(options.max_momentum)}},
              for_all_groups(options.scale_fn))) {}

OneCycleLR::OneCycleLR(Optimizer& optimizer, const PerGroup& max_lr, int64_t total_steps,
                       const OneCycleLROptions& options)
    : BasicScheduler(optimizer,
                     schedule_of("OneCycleLR", {{"max_lr", saved(max_lr)},
                                                {"total_steps", total_steps},
                                                {"epochs", {}},
                                                {"steps_per_epoch", {}},
                                                {"pct_start", options.pct_start},
                                                {"anneal_strategy",
                                                 name_of(options.anneal_strategy, "cos", "linear")},
                                                {"cycle_momentum", options.cycle_momentum},
                                                {"base_momentum", saved(options.base_momentum)},
                                                {"max_momentum", saved(options.max_momentum)},
                                                {"div_factor", options.div_factor},
                                                {"final_div_factor", options.final_div_factor},
                                                {"three_phase", options.three_phase}})) {}

ReduceLROnPlateau::ReduceLROnPlateau(Optimizer& optimizer, const ReduceLROnPlateauOptions& options)
    : Scheduler(optimizer),
      schedule_(schedule_of("ReduceLROnPlateau",
                            {{"mode", name_of(options.mode, "min", "max")},
                             {"factor", options.factor},
                             {"patience", options.patience},
                             {"threshold", options.threshold},
                             {"threshold_mode", name_of(options.threshold_mode, "rel", "abs")},
                             {"cooldown", options.cooldown},
                             {"min_lr", saved(options.min_lr)},
                             {"eps", options.eps}})) {
  schedule_->start(optimizer);
}

ReduceLROnPlateau::~ReduceLROnPlateau() = default;

void ReduceLROnPlateau::step(double metric) {
  schedule_->advance(optimizer_, metric);
  note_rates();
}

Checkpoint ReduceLROnPlateau::state_dict() const {
  Checkpoint::Dict state = write_fields(schedule_->state());
  state.emplace_back("_last_lr", saved(last_lr_));
  return state;
}

void ReduceLROnPlateau::read_state(const Checkpoint& state) {
  read_fields(schedule_->name, joined(schedule_->state(), {{"_last_lr", &last_lr_}}),
              entries_of(state));
  schedule_->check();
}

}  // namespace plait::optim
