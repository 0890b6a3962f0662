#include <gtest/gtest.h>

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "plait/plait.h"
#include "references.h"

namespace plait::optim {
namespace {

constexpr size_t kSavedAt = 5;
constexpr size_t kSteps = 18;

double decay(int64_t epoch) { return 1 / static_cast<double>(epoch + 1); }

/// An optimizer of two groups, and its schedulers, of which the last is in charge.
struct Training {
  Training() { optimizer.add_param_group({zeros(1).requires_grad_()}, {.lr = 0.5}); }

  template <typename Kind, typename... Args>
  Kind& add(Args... args) {
    schedulers.push_back(std::make_unique<Kind>(optimizer, args...));
    return static_cast<Kind&>(*schedulers.back());
  }

  /// Checks each group's rate and first beta before each step from `first` to `last`.
  void follow(const Checkpoint& expected, size_t first, size_t last) {
    for (size_t step = first; step < last; ++step) {
      for (size_t group = 0; group < 2; ++group) {
        const Checkpoint* row = &expected.items().at(4 * step + 2 * group);
        EXPECT_NEAR(optimizer.options(group).lr, row[0].as<double>(), 1e-14) << "step " << step;
        EXPECT_NEAR(optimizer.options(group).betas[0], row[1].as<double>(), 1e-14);
        EXPECT_EQ(schedulers.back()->get_last_lr().at(group), optimizer.options(group).lr);
      }
      if (auto* plateau = dynamic_cast<ReduceLROnPlateau*>(schedulers.back().get())) {
        plateau->step(references().at("metrics").items().at(step).as<double>());
      } else {
        dynamic_cast<LRScheduler&>(*schedulers.back()).step();
      }
    }
  }

  Adam optimizer{{zeros(1).requires_grad_()}, {.lr = 0.1}};
  std::vector<std::unique_ptr<Scheduler>> schedulers;
};

using Parts = CombinedScheduler::Parts;
using Integers = std::vector<int64_t>;

const std::map<std::string, std::function<void(Training&)>> kSchedules = {
    {"lambda", [](Training& t) { t.add<LambdaLR>(decay); }},
    {"multiplicative", [](Training& t) { t.add<MultiplicativeLR>(decay); }},
    {"step", [](Training& t) { t.add<StepLR>(3); }},
    {"multi_step",
     [](Training& t) {
       t.add<MultiStepLR>(Integers{2, 7, 7});
     }},
    {"constant", [](Training& t) { t.add<ConstantLR>(); }},
    {"linear", [](Training& t) { t.add<LinearLR>(); }},
    {"exponential", [](Training& t) { t.add<ExponentialLR>(0.8); }},
    {"polynomial", [](Training& t) { t.add<PolynomialLR>(); }},
    {"cosine", [](Training& t) { t.add<CosineAnnealingLR>(7); }},
    {"restarts", [](Training& t) { t.add<CosineAnnealingWarmRestarts>(3, 2); }},
    {"cyclic",
     [](Training& t) {
       t.add<CyclicLR>(
           0.01, std::vector{0.1, 0.2},
           CyclicLROptions{
               .step_size_up = 3, .step_size_down = 4, .mode = CyclicLROptions::Mode::Triangular2});
     }},
    {"scaled",
     [](Training& t) {
       t.add<CyclicLR>(0.01, 0.1, CyclicLROptions{.step_size_up = 2, .scale_fn = decay});
     }},
    {"one_cycle",
     [](Training& t) {
       t.add<OneCycleLR>(std::vector{0.1, 0.2}, 20);
     }},
    {"plateau",
     [](Training& t) {
       t.add<ReduceLROnPlateau>(ReduceLROnPlateauOptions{.patience = 1, .cooldown = 1});
     }},
    {"sequential",
     [](Training& t) {
       t.add<SequentialLR>(Parts{t.add<LinearLR>(), t.add<CosineAnnealingWarmRestarts>(3, 2)},
                           Integers{7});
     }},
    {"chained",
     [](Training& t) {
       t.add<ChainedScheduler>(Parts{t.add<LinearLR>(), t.add<StepLR>(3)});
     }},
};

void for_each_schedule(const std::function<void(Training&, const Checkpoint&)>& check) {
  ASSERT_EQ(references().at("schedules").entries().size(), kSchedules.size());
  for (const auto& [name, make] : kSchedules) {
    SCOPED_TRACE(name);
    Training training;
    make(training);
    check(training, references().at("schedules").at(name));
  }
}

/// Python's schedulers have class-level defaults for these, which only matter within a step.
bool is_transient(const Checkpoint::Key& key) {
  return key == Checkpoint::Key("_is_initial") ||
         key == Checkpoint::Key("_get_lr_called_within_step");
}

double number(const Checkpoint& value) {
  return value.is<int64_t>() ? static_cast<double>(value.as<int64_t>()) : value.as<double>();
}

void expect_holds_all_of(const Checkpoint& ours, const Checkpoint& pythons) {
  EXPECT_EQ(ours.python_type(), pythons.python_type());
  if (pythons.is<Checkpoint::Dict>()) {
    for (const auto& [key, value] : pythons.entries()) {
      SCOPED_TRACE(testing::PrintToString(key));
      if (!is_transient(key)) expect_holds_all_of(ours.at(key), value);
    }
  } else if (pythons.is<Checkpoint::List>()) {
    ASSERT_EQ(ours.items().size(), pythons.items().size());
    for (size_t i = 0; i < ours.items().size(); ++i) {
      expect_holds_all_of(ours.items()[i], pythons.items()[i]);
    }
  } else if (pythons.is<int64_t>() || pythons.is<double>()) {
    EXPECT_NEAR(number(ours), number(pythons), 1e-14);
  } else if (pythons.is<std::string>()) {
    EXPECT_EQ(ours.as<std::string>(), pythons.as<std::string>());
  } else if (pythons.is<bool>()) {
    EXPECT_EQ(ours.as<bool>(), pythons.as<bool>());
  } else {
    EXPECT_TRUE(ours.is<Checkpoint::None>() && pythons.is<Checkpoint::None>());
  }
}

TEST(Scheduler, GivesPyTorchsRatesAndMomenta) {
  for_each_schedule([](Training& training, const Checkpoint& stored) {
    training.follow(stored.at("values"), 0, kSteps);
  });
}

TEST(Scheduler, ResumesFromPythonsState) {
  for_each_schedule([](Training& training, const Checkpoint& stored) {
    training.optimizer.load_state_dict(stored.at("optimizer"));
    training.schedulers.back()->load_state_dict(stored.at("scheduler"));
    training.follow(stored.at("values"), kSavedAt, kSteps);
  });
}

TEST(Scheduler, SavesTheStateThatPythonSaves) {
  for_each_schedule([](Training& training, const Checkpoint& stored) {
    training.follow(stored.at("values"), 0, kSavedAt);
    expect_holds_all_of(training.schedulers.back()->state_dict(), stored.at("scheduler"));
    const Checkpoint ours = training.optimizer.state_dict().at("param_groups").items().at(1);
    const Checkpoint& pythons = stored.at("optimizer").at("param_groups").items().at(1);
    for (const char* key : {"initial_lr", "max_lr", "min_lr", "base_momentum", "max_momentum"}) {
      if (pythons.contains(key)) expect_holds_all_of(ours.at(key), pythons.at(key));
    }
  });
}

TEST(Scheduler, ARefusedLoadChangesNothing) {
  const Checkpoint& stored = references().at("schedules");
  Checkpoint::Dict state = stored.at("chained").at("scheduler").entries();
  for (auto& [key, value] : state) {
    // The first part fits, and the second does not.
    if (key != Checkpoint::Key("_schedulers")) continue;
    value = Checkpoint::List{value.items().at(0), stored.at("cosine").at("scheduler")};
  }
  Training training;
  kSchedules.at("chained")(training);
  EXPECT_THROW(training.schedulers.back()->load_state_dict(state), ValueError);
  training.follow(stored.at("chained").at("values"), 0, kSteps);
}

TEST(Scheduler, RefusesWhatMakesNoSchedule) {
  Training training;
  Training other;
  Adagrad no_momentum({zeros(1).requires_grad_()});
  EXPECT_THROW(StepLR(training.optimizer, 0), ValueError);
  EXPECT_THROW(LambdaLR(training.optimizer, EpochFunction()), ValueError);
  EXPECT_THROW(OneCycleLR(training.optimizer, std::vector{0.1}, 10), ValueError);
  EXPECT_THROW(OneCycleLR(no_momentum, 0.1, 10), ValueError);
  EXPECT_THROW(SequentialLR(training.optimizer, {training.add<LinearLR>()}, {3}), ValueError);
  EXPECT_THROW(ChainedScheduler(training.optimizer, {other.add<LinearLR>()}), ValueError);
}

TEST(Scheduler, JumpsToAFractionOfAnEpoch) {
  SGD optimizer({zeros(1).requires_grad_()}, {.lr = 1});
  CosineAnnealingWarmRestarts scheduler(optimizer, 3);
  scheduler.step(4.5);
  EXPECT_DOUBLE_EQ(optimizer.options().lr, 0.5);
}

}  // namespace
}  // namespace plait::optim
