#pragma once

// Schedules for an optimizer's learning rates. Call a scheduler's `step` after the optimizer's:
//
//     optim::CosineAnnealingLR scheduler(optimizer, /*T_max=*/100);
//
// A constructor sets the first rates. The optimizer must outlive its schedulers.

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <variant>
#include <vector>

#include "plait/optim/optimizer.h"
#include "plait/serialize.h"

namespace plait::optim {

class Schedule;

/// One number for all parameter groups, or one for each.
using PerGroup = std::variant<double, std::vector<double>>;

/// What all schedulers share.
class Scheduler {
 public:
  Scheduler(const Scheduler&) = delete;
  Scheduler& operator=(const Scheduler&) = delete;
  virtual ~Scheduler();

  /// The rates that the last step set.
  const std::vector<double>& get_last_lr() const { return last_lr_; }

  /// The state, in the structure that Python's schedulers use. Functions are left out.
  virtual Checkpoint state_dict() const = 0;
  /// Takes on a state. The rates themselves are part of the optimizer's. A refused load changes
  /// nothing.
  void load_state_dict(const Checkpoint& state);

 protected:
  explicit Scheduler(Optimizer& optimizer);
  /// Like `load_state_dict`, but it may fail halfway.
  virtual void read_state(const Checkpoint& state) = 0;
  void note_rates();

  Optimizer& optimizer_;
  std::vector<double> last_lr_;
};

/// A scheduler that needs no metric, and can therefore be a part of another.
class LRScheduler : public Scheduler {
 public:
  /// Moves on by one epoch.
  virtual void step() = 0;

 protected:
  using Scheduler::Scheduler;

 private:
  friend class CombinedScheduler;
  friend class SequentialLR;
  friend class ChainedScheduler;

  /// The step that a constructor takes.
  virtual void first_step() = 0;
  /// Takes back the count of that step.
  virtual void rewind() = 0;
  /// Forgets all steps, so that the next one is of epoch 0.
  virtual void reset_epoch() = 0;
  /// Jumps to epoch 0, as a part of a sequence does when its turn comes.
  virtual void restart() = 0;
};

/// A scheduler with one of the library's formulas.
class BasicScheduler : public LRScheduler {
 public:
  ~BasicScheduler() override;

  void step() override;
  Checkpoint state_dict() const override;

 protected:
  BasicScheduler(Optimizer& optimizer, std::unique_ptr<Schedule> schedule);
  /// Moves to `epoch`, or without one to the next.
  void move_to(std::optional<double> epoch);

 private:
  void read_state(const Checkpoint& state) override;
  void first_step() override;
  void rewind() override;
  void reset_epoch() override;
  void restart() override { move_to(0); }

  std::unique_ptr<Schedule> schedule_;
  double step_count_ = 0;
};

using EpochFunction = std::function<double(int64_t epoch)>;

/// The initial rate times `lr_lambda(epoch)`. There may be one function for each group.
class LambdaLR : public BasicScheduler {
 public:
  LambdaLR(Optimizer& optimizer, const EpochFunction& lr_lambda);
  LambdaLR(Optimizer& optimizer, std::vector<EpochFunction> lr_lambdas);
};

/// Multiplies the rate by `lr_lambda(epoch)` at each step.
class MultiplicativeLR : public BasicScheduler {
 public:
  MultiplicativeLR(Optimizer& optimizer, const EpochFunction& lr_lambda);
  MultiplicativeLR(Optimizer& optimizer, std::vector<EpochFunction> lr_lambdas);
};

/// Multiplies the rate by `gamma` every `step_size` epochs.
class StepLR : public BasicScheduler {
 public:
  StepLR(Optimizer& optimizer, int64_t step_size, double gamma = 0.1);
};

/// Multiplies the rate by `gamma` at each of the epochs in `milestones`.
class MultiStepLR : public BasicScheduler {
 public:
  MultiStepLR(Optimizer& optimizer, const std::vector<int64_t>& milestones, double gamma = 0.1);
};

/// Scales the rate by `factor` for the first `total_iters` epochs.
class ConstantLR : public BasicScheduler {
 public:
  explicit ConstantLR(Optimizer& optimizer, double factor = 1.0 / 3, int64_t total_iters = 5);
};

/// Scales the rate by a factor that moves evenly between two values in `total_iters` epochs.
class LinearLR : public BasicScheduler {
 public:
  explicit LinearLR(Optimizer& optimizer, double start_factor = 1.0 / 3, double end_factor = 1,
                    int64_t total_iters = 5);
};

/// Multiplies the rate by `gamma` at each step.
class ExponentialLR : public BasicScheduler {
 public:
  ExponentialLR(Optimizer& optimizer, double gamma);
};

/// Scales the rate by (1 - epoch / total_iters)^power, until that is zero.
class PolynomialLR : public BasicScheduler {
 public:
  explicit PolynomialLR(Optimizer& optimizer, int64_t total_iters = 5, double power = 1);
};

/// Follows a cosine from the initial rate down to `eta_min` at epoch `T_max`, and up again.
class CosineAnnealingLR : public BasicScheduler {
 public:
  CosineAnnealingLR(Optimizer& optimizer, int64_t T_max, double eta_min = 0);
};

enum class SWAAnnealing : uint8_t { Cos, Linear };

/// Moves the rate to `swa_lr` in `anneal_epochs` epochs and holds it there, for averaging weights.
class SWALR : public BasicScheduler {
 public:
  SWALR(Optimizer& optimizer, const PerGroup& swa_lr, int64_t anneal_epochs = 10,
        SWAAnnealing anneal_strategy = SWAAnnealing::Cos);
};

/// Falls along a cosine to `eta_min`, again and again. The first fall takes `T_0` epochs, and each
/// later one `T_mult` times as long as the last.
class CosineAnnealingWarmRestarts : public BasicScheduler {
 public:
  CosineAnnealingWarmRestarts(Optimizer& optimizer, int64_t T_0, int64_t T_mult = 1,
                              double eta_min = 0);

  using BasicScheduler::step;
  /// Jumps to `epoch`, which may have a fraction.
  void step(double epoch) { move_to(epoch); }
};

struct CyclicLROptions {
  /// Whether the height stays, halves with each cycle, or is gamma^step.
  enum class Mode : uint8_t { Triangular, Triangular2, ExpRange };
  enum class ScaleMode : uint8_t { Cycle, Iterations };

  int64_t step_size_up = 2000;
  /// By default as many as up.
  std::optional<int64_t> step_size_down{};
  Mode mode = Mode::Triangular;
  double gamma = 1;
  /// In place of `mode`: the height of a cycle or a step, as `scale_mode` says.
  EpochFunction scale_fn{};
  ScaleMode scale_mode = ScaleMode::Cycle;
  bool cycle_momentum = true;
  PerGroup base_momentum = 0.8;
  PerGroup max_momentum = 0.9;
};

/// Moves evenly from `base_lr` to `max_lr` and back, while the momentum does the opposite.
class CyclicLR : public BasicScheduler {
 public:
  CyclicLR(Optimizer& optimizer, const PerGroup& base_lr, const PerGroup& max_lr,
           const CyclicLROptions& options = {});
};

struct OneCycleLROptions {
  enum class Strategy : uint8_t { Cos, Linear };

  /// The rise's share of the steps.
  double pct_start = 0.3;
  Strategy anneal_strategy = Strategy::Cos;
  bool cycle_momentum = true;
  PerGroup base_momentum = 0.85;
  PerGroup max_momentum = 0.95;
  double div_factor = 25;
  double final_div_factor = 1e4;
  /// Whether the rate first falls back as fast as it rose.
  bool three_phase = false;
};

/// Rises from max_lr / div_factor to `max_lr`, then falls `final_div_factor` below its start. The
/// momentum does the opposite.
class OneCycleLR : public BasicScheduler {
 public:
  OneCycleLR(Optimizer& optimizer, const PerGroup& max_lr, int64_t total_steps,
             const OneCycleLROptions& options = {});
};

struct ReduceLROnPlateauOptions {
  /// Whether a lower or a higher metric is better.
  enum class Mode : uint8_t { Min, Max };
  enum class ThresholdMode : uint8_t { Rel, Abs };

  Mode mode = Mode::Min;
  double factor = 0.1;
  int64_t patience = 10;
  /// What an improvement must exceed.
  double threshold = 1e-4;
  ThresholdMode threshold_mode = ThresholdMode::Rel;
  /// The epochs that do not count after a cut.
  int64_t cooldown = 0;
  PerGroup min_lr = 0.0;
  /// Smaller cuts are skipped.
  double eps = 1e-8;
};

/// Multiplies the rate by `factor` once a metric has not improved for over `patience` epochs.
class ReduceLROnPlateau : public Scheduler {
 public:
  explicit ReduceLROnPlateau(Optimizer& optimizer, const ReduceLROnPlateauOptions& options = {});
  ~ReduceLROnPlateau() override;

  /// Takes in the metric of one epoch.
  void step(double metric);
  Checkpoint state_dict() const override;

 private:
  void read_state(const Checkpoint& state) override;

  std::unique_ptr<Schedule> schedule_;
};

/// A scheduler made of others of the same optimizer, which must outlive it.
class CombinedScheduler : public LRScheduler {
 public:
  using Parts = std::vector<std::reference_wrapper<LRScheduler>>;

  Checkpoint state_dict() const override;

 protected:
  CombinedScheduler(const char* name, Optimizer& optimizer, Parts parts);
  void read_state(const Checkpoint& state) override;
  void rewind() override;
  void restore_initial_rates();

  const char* name_;
  Parts parts_;
};

/// Hands over from one scheduler to the next at each of `milestones`:
///
///     optim::LinearLR warm_up(optimizer, 0.1, 1, 5);
///     optim::CosineAnnealingLR decay(optimizer, 95);
///     optim::SequentialLR scheduler(optimizer, {warm_up, decay}, {5});
class SequentialLR : public CombinedScheduler {
 public:
  SequentialLR(Optimizer& optimizer, Parts schedulers, const std::vector<int64_t>& milestones);

  void step() override;
  Checkpoint state_dict() const override;

 private:
  void read_state(const Checkpoint& state) override;
  void first_step() override;
  void reset_epoch() override { last_epoch_ = -1; }
  void restart() override;

  std::vector<double> milestones_;
  double last_epoch_ = 0;
};

/// Steps all the schedulers in turn.
class ChainedScheduler : public CombinedScheduler {
 public:
  ChainedScheduler(Optimizer& optimizer, Parts schedulers);

  void step() override;

 private:
  void first_step() override;
  void reset_epoch() override;
  void restart() override;
};

}  // namespace plait::optim
