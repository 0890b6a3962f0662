#include "plait/tiled.h"

#include <algorithm>
#include <limits>
#include <utility>

#include "core/autocast_state.h"
#include "core/host.h"
#include "core/tracer.h"
#include "plait/grad_mode.h"
#include "plait/ops/creation.h"
#include "tiled/grid.h"

namespace plait {
namespace tiled {
namespace {

Dims start_of(const Box& box) {
  Dims start;
  for (const Range range : box) start.push_back(range.begin);
  return start;
}

Tensor meta_tensor(const Dims& shape, DType dtype) {
  return empty(shape, {dtype, Device(DeviceType::Meta)});
}

/// A schedule with the tiles of its passes, which refer to it.
struct Passes {
  Passes(Whole whole, std::optional<Limits> limits)
      : schedule(Schedule::of(std::move(whole), limits)) {
    for (const std::vector<Target>& targets : schedule.passes) {
      Grid& grid = grids.emplace_back(schedule.whole, targets);
      if (limits) grid.shrink_to(limits->memory - schedule.kept_bytes);
      work += grid.typical_bytes() * static_cast<double>(grid.tile_count());
      peak_bytes = std::max(peak_bytes, schedule.kept_bytes + grid.largest_tile().peak_bytes());
    }
  }
  Passes(const Passes&) = delete;
  Passes& operator=(const Passes&) = delete;

  Schedule schedule;
  std::vector<Grid> grids;
  int64_t peak_bytes = 0;
  /// In the measure of TileGraph, and as a multiple of that of a single tile.
  double work = 0;
  double relative_work = 1;
};

/// Passes that fit a budget, or else why there are none.
struct Attempt {
  std::unique_ptr<Passes> passes{};
  std::optional<Obstacle> obstacle{};
  /// What the smallest tiles needed, which is more than the budget.
  int64_t least = 0;
};

/// `whole` is the subject's trace with those kernels decomposed.
Attempt attempt(const Subject& subject, const Whole& whole, int64_t memory,
                std::vector<std::string> decomposed = {}) {
  std::optional<Obstacle> obstacle;
  double work_at_once = 0;
  int64_t least = std::numeric_limits<int64_t>::max();
  // From the fewest passes to the most. The last is for nodes that each reach only along a line,
  // but in different directions.
  for (const std::optional<Limits> limits :
       {std::optional<Limits>(), {{memory, memory / 16}}, {{memory, 0}}}) {
    auto passes = std::make_unique<Passes>(whole, limits);
    if (!limits) work_at_once = passes->work;
    if (passes->peak_bytes <= memory) {
      if (limits) passes->relative_work = passes->work / work_at_once;
      return {std::move(passes)};
    }
    least = std::min(least, passes->peak_bytes);
    if (!obstacle) obstacle = passes->schedule.obstacle;
  }
  if (obstacle && obstacle->reducing_kernel &&
      std::ranges::count(decomposed, obstacle->reducing_kernel) == 0) {
    decomposed.push_back(*obstacle->reducing_kernel);
    return attempt(subject, subject.trace(decomposed), memory, decomposed);
  }
  return {nullptr, std::move(obstacle), least};
}

/// To two digits, so that a message can give it exactly.
int64_t rounded_up(int64_t bytes) {
  int64_t unit = 1;
  while (bytes / unit >= 100) unit *= 10;
  return ceil_div(bytes, unit) * unit;
}

std::unique_ptr<Passes> fit(const Subject& subject, int64_t memory) {
  const Whole whole = subject.trace({});
  Attempt last = attempt(subject, whole, memory);
  if (last.passes) return std::move(last.passes);
  if (last.obstacle) subject.refuse(*last.obstacle);
  // Another budget gives other passes, so only trying it shows that it does.
  int64_t enough = memory;
  while (!last.passes) {
    enough = rounded_up(last.least);
    last = attempt(subject, whole, enough);
  }
  fail<ValueError>(
      "tiled: expected memory for the smallest useful tiles with their halos, which is about {}, "
      "but got {}; with that much, the work is {:.1f} times that of a run on the whole",
      in_megabytes(static_cast<double>(enough)), in_megabytes(static_cast<double>(memory)),
      last.passes->relative_work);
}

class Run {
 public:
  Run(const Whole& whole, const TiledArrays& arrays) : whole_(whole), arrays_(arrays) {
    for (const Whole::Home& home : whole.homes) resident_.push_back(home.weight);
  }

  void run_pass(const std::vector<Target>& targets, const Grid& grid, Device device) {
    workspace_ = std::make_unique<graph::Workspace>();
    // A block that grew from tile to tile would leave gaps behind.
    workspace_->borrow(device, grid.largest_tile().graph->planned_bytes());
    std::vector<std::unique_ptr<Collector>> collectors;
    collectors.reserve(targets.size());
    for (const Target& target : targets) {
      collectors.push_back(target.collector ? target.collector() : nullptr);
    }
    for (int64_t index = 0; index < grid.tile_count(); ++index) {
      host().check_interrupt();
      const Tile tile = grid.tile(index);
      const std::vector<Tensor> results = compute(tile);
      for (size_t i = 0; i < results.size(); ++i) {
        const auto& [target, box] = tile.results[i];
        if (collectors[target]) {
          collectors[target]->take({results[i], box});
        } else {
          arrays_.write(targets[target].output, start_of(box), results[i].to(Device()));
        }
      }
      if (arrays_.advance) arrays_.advance();
    }
    for (size_t t = 0; t < targets.size(); ++t) {
      if (collectors[t]) keep(targets[t].kept, collectors[t]->results());
    }
  }

 private:
  std::vector<Tensor> compute(const Tile& tile) {
    TensorList inputs;
    for (const TileGraph::Input& input : tile.inputs) {
      if (!input.is_part) {
        inputs.push_back(resident_[input.buffer]);
        continue;
      }
      const Whole::Home& home = whole_.homes[input.buffer];
      const Tensor part = empty(shape_of(input.box), {home.input.dtype, Device()});
      arrays_.read(home.argument.value(), start_of(input.box), part);
      inputs.push_back(part.to(whole_.device_of(home.input)));
    }
    return tile.graph->run(inputs, {}, *workspace_);
  }

  void keep(const Refs& refs, const TensorList& values) {
    for (size_t i = 0; i < refs.size(); ++i) {
      resident_[refs[i].buffer] = values[i].to(refs[i].dtype).reshape(refs[i].layout.shape);
    }
  }

  const Whole& whole_;
  const TiledArrays& arrays_;
  /// For each buffer.
  std::vector<Tensor> resident_;
  std::unique_ptr<graph::Workspace> workspace_;
};

}  // namespace
}  // namespace tiled

struct Tiled::Plan {
  std::unique_ptr<const tiled::Passes> passes;
  std::vector<Tensor> outputs;
  Device device;
};

Tiled::Tiled(const TensorFunction& function, const std::vector<Tensor>& examples,
             const TiledOptions& options) {
  PLAIT_CHECK_AS(ValueError, options.memory > 0,
                 "tiled: expected a positive number of bytes as memory, but got {}",
                 options.memory);
  const Eagerly eagerly;
  // With its index, as the weights' has.
  const Device device = empty({0}, {.device = options.device}).device();
  tiled::Subject subject{function, {}, device};
  for (const Tensor& example : examples) {
    subject.examples.push_back(tiled::meta_tensor(example.shape(), example.dtype()));
  }
  Plan plan{tiled::fit(subject, options.memory), {}, device};
  for (const graph::Ref& result : plan.passes->schedule.whole.ir.results) {
    plan.outputs.push_back(tiled::meta_tensor(result.layout.shape, result.dtype));
  }
  plan_ = std::make_shared<Plan>(std::move(plan));
}

const std::vector<Tensor>& Tiled::outputs() const { return plan_->outputs; }

int64_t Tiled::pass_count() const { return std::ssize(plan_->passes->grids); }

int64_t Tiled::tile_count() const {
  int64_t count = 0;
  for (const tiled::Grid& grid : plan_->passes->grids) count += grid.tile_count();
  return count;
}

int64_t Tiled::planned_bytes() const { return plan_->passes->peak_bytes; }

double Tiled::relative_work() const { return plan_->passes->relative_work; }

void Tiled::run(const TiledArrays& arrays) const {
  PLAIT_CHECK_AS(ValueError, arrays.read && arrays.write,
                 "tiled: expected functions that read and write, but one is missing");
  interrupt_trace("runs a tiled function");
  const Eagerly eagerly;
  const NoGrad no_grad;
  const AutocastPause dtypes_are_settled;
  const tiled::Passes& passes = *plan_->passes;
  tiled::Run run(passes.schedule.whole, arrays);
  for (size_t i = 0; i < passes.grids.size(); ++i) {
    run.run_pass(passes.schedule.passes[i], passes.grids[i], plan_->device);
  }
}

}  // namespace plait
