// The schedulers of the C++ API that are made of others.

#include <algorithm>
#include <utility>

#include "core/check.h"
#include "optim/fields.h"
#include "plait/optim/lr_scheduler.h"

namespace plait::optim {
namespace {

void check_milestones(size_t milestones, size_t schedulers) {
  PLAIT_CHECK_AS(ValueError, milestones + 1 == schedulers,
                 "SequentialLR: expected {} milestones for {} schedulers, but got {}",
                 schedulers - 1, schedulers, milestones);
}

}  // namespace

CombinedScheduler::CombinedScheduler(const char* name, Optimizer& optimizer, Parts parts)
    : LRScheduler(optimizer), name_(name), parts_(std::move(parts)) {
  PLAIT_CHECK_AS(ValueError, !parts_.empty(), "{}: expected at least one scheduler, but got none",
                 name);
  for (const LRScheduler& part : parts_) {
    PLAIT_CHECK_AS(ValueError, &part.optimizer_ == &optimizer,
                   "{}: expected schedulers of one optimizer, but got several", name);
  }
}

Checkpoint CombinedScheduler::state_dict() const {
  Checkpoint::List states;
  for (const LRScheduler& part : parts_) states.push_back(part.state_dict());
  return Checkpoint::Dict{{"_schedulers", std::move(states)},
                          {"_last_lr", Checkpoint::List(last_lr_.begin(), last_lr_.end())}};
}

void CombinedScheduler::read_state(const Checkpoint& state) {
  Checkpoint states;
  read_fields(name_, {{"_schedulers", &states}, {"_last_lr", &last_lr_}}, entries_of(state));
  PLAIT_CHECK_AS(ValueError, states.items().size() == parts_.size(),
                 "{}: expected the states of {} schedulers, but got {}", name_, parts_.size(),
                 states.items().size());
  for (size_t i = 0; i < parts_.size(); ++i) parts_[i].get().read_state(states.items()[i]);
}

void CombinedScheduler::rewind() {
  for (LRScheduler& part : parts_) part.rewind();
}

void CombinedScheduler::restore_initial_rates() {
  for (size_t group = 0; group < optimizer_.group_count(); ++group) {
    optimizer_.set_group_entry(group, "lr", optimizer_.group_entry(group, "initial_lr"));
  }
}

SequentialLR::SequentialLR(Optimizer& optimizer, Parts schedulers,
                           const std::vector<int64_t>& milestones)
    : CombinedScheduler("SequentialLR", optimizer, std::move(schedulers)),
      milestones_(milestones.begin(), milestones.end()) {
  check_milestones(milestones_.size(), parts_.size());
  // Every part's constructor has taken a step, but only the first's should count.
  restore_initial_rates();
  CombinedScheduler::rewind();
  SequentialLR::first_step();
}

void SequentialLR::step() {
  last_epoch_ += 1;
  const auto passed =
      std::ranges::count_if(milestones_, [&](double at) { return at <= last_epoch_; });
  LRScheduler& part = parts_[static_cast<size_t>(passed)];
  if (std::ranges::find(milestones_, last_epoch_) != milestones_.end()) {
    part.restart();
  } else {
    part.step();
  }
  note_rates();
}

Checkpoint SequentialLR::state_dict() const {
  Checkpoint::List milestones;
  for (const double at : milestones_) milestones.push_back(saved_count(at));
  Checkpoint::Dict state = CombinedScheduler::state_dict().entries();
  state.emplace_back("_milestones", std::move(milestones));
  state.emplace_back("last_epoch", saved_count(last_epoch_));
  return state;
}

void SequentialLR::read_state(const Checkpoint& state) {
  read_fields(name_, {{"_milestones", &milestones_}, {"last_epoch", &last_epoch_}},
              entries_of(state));
  check_milestones(milestones_.size(), parts_.size());
  CombinedScheduler::read_state(state);
}

void SequentialLR::first_step() {
  parts_.front().get().first_step();
  note_rates();
}

void SequentialLR::restart() {
  last_epoch_ = 0;
  parts_.front().get().restart();
}

ChainedScheduler::ChainedScheduler(Optimizer& optimizer, Parts schedulers)
    : CombinedScheduler("ChainedScheduler", optimizer, std::move(schedulers)) {}

void ChainedScheduler::step() {
  for (LRScheduler& part : parts_) part.step();
  note_rates();
}

void ChainedScheduler::first_step() {
  for (LRScheduler& part : parts_) part.first_step();
  note_rates();
}

void ChainedScheduler::reset_epoch() {
  for (LRScheduler& part : parts_) part.reset_epoch();
}

void ChainedScheduler::restart() {
  restore_initial_rates();
  reset_epoch();
  first_step();
}

}  // namespace plait::optim
